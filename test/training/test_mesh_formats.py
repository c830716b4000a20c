import re
import struct
import zlib
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
import trimesh
from mesh_samples import (
    BLUE,
    CASES,
    GREEN,
    RED,
    TRIANGLE,
    U_AREA,
    U_OUTLINE,
    area,
    color,
    model_3mf,
    normals,
    object_3mf,
    png,
    write,
    write_3mf,
    write_collada,
    write_glb,
    write_step,
)
from numpy.testing import assert_allclose

from purse_ros.training.mesh_files import read_mesh

TEXTURED_OBJ = "mtllib part.mtl\nv 0 0 0\nv 80 0 0\nv 0 50 0\nvt 0.25 0.5\nusemtl skin\nf 1/1 2/1 3/1\n"
DAE_TEXTURE = '<texture texture="sampler" texcoord="UV"/>'


def read_case(name):
    (path,) = (CASES / name).glob("part.[og]*")
    return read_mesh(path, "mm" if path.suffix == ".obj" else None)


@pytest.mark.parametrize(
    ("name", "expected"), [("obj_concave_polygon", 7000), ("glb_draco", 6400), ("obj_latin1", 6400)]
)
def test_a_cases_surface_is_right(name, expected):
    assert area(read_case(name).mesh) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("glb_vertex_colours", RED),
        ("glb_texture_transform", BLUE),
        ("mtl_latin1", RED),
        ("mtl_map_options", RED),
    ],
)
def test_a_cases_colour_is_right(name, expected):
    assert_allclose(color(read_case(name).mesh), expected, atol=0.02)


def test_a_texture_that_is_no_picture_is_named():
    with pytest.raises(ValueError, match=r"skin\.png.*git lfs pull"):
        read_case("texture_unreadable")


def test_an_obj_without_its_mtl_has_no_colours_and_says_so():
    file = read_case("obj_mtl_not_shipped")
    assert not file.mesh.has_colors
    assert re.search(r"part\.mtl.*without those colours", file.warnings[0])


@pytest.mark.parametrize("start", range(8))
@pytest.mark.parametrize("direction", [1, -1])
def test_a_concave_polygon_keeps_its_area_and_side_from_any_corner(tmp_path, start, direction):
    corners = " ".join(map(str, np.roll(np.arange(1, 9), start)[::direction]))
    text = "".join(f"v {x} 0 {y}\n" for x, y in U_OUTLINE) + f"f {corners}"
    mesh = read_mesh(write(tmp_path / "u.obj", text), "mm").mesh
    assert area(mesh) == pytest.approx(U_AREA)
    assert_allclose(normals(mesh)[:, 1], -direction)


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_a_ply_may_mix_polygons_and_colour_each(tmp_path, encoding):
    header = f"""ply\nformat {encoding} 1.0\ncomment Gehäuse\nelement vertex 8
property float x\nproperty float y\nproperty float z\nelement face 2\nproperty list uchar int vertex_indices
property uchar red\nproperty uchar green\nproperty uchar blue\nend_header\n"""
    rows = [("3f", (x, y, 0)) for x, y in U_OUTLINE]
    rows += [("B3i3B", (3, 5, 4, 3, 0, 0, 255)), ("B8i3B", (8, *range(8), 255, 0, 0))]
    order = ">" if "big" in encoding else "<"
    body = b"".join(
        f"{' '.join(map(str, row))}\r\n".encode()
        if encoding == "ascii"
        else struct.pack(order + layout, *row)
        for layout, row in rows
    )
    mesh = read_mesh(write(tmp_path / "u.ply", header.encode("latin-1") + body), "mm").mesh
    assert_allclose(mesh.face_areas @ mesh.colors[mesh.faces[:, 0]] * 1e6, (U_AREA, 0, 600), atol=0.01)


@pytest.mark.parametrize("per_corner", [False, True])
def test_a_ply_has_its_texture(tmp_path, per_corner):
    at_vertex = (
        ("", "") if per_corner else ("property float texture_u\nproperty float texture_v\n", " 0.75 0.5")
    )
    at_face = ("property list uchar float texcoord\n", " 6" + " 0.75 0.5" * 3) if per_corner else ("", "")
    text = f"""ply\nformat ascii 1.0\ncomment TextureFile my skin.png\nelement vertex 3
property float x\nproperty float y\nproperty float z\n{at_vertex[0]}element face 1
property list uchar int vertex_indices\n{at_face[0]}end_header
0 0 0{at_vertex[1]}\n80 0 0{at_vertex[1]}\n0 50 0{at_vertex[1]}\n3 0 1 2{at_face[1]}\n"""
    with pytest.raises(ValueError, match=r"needs my skin\.png"):
        read_mesh(write(tmp_path / "part.ply", text), "mm")
    write(tmp_path / "my skin.png", png(RED, BLUE))
    assert_allclose(color(read_mesh(tmp_path / "part.ply", "mm").mesh), BLUE, atol=0.02)


def test_an_obj_has_several_materials_and_indices_that_count_back(tmp_path):
    write(tmp_path / "a.mtl", "newmtl Material #1\nKd 1 0 0\n")
    write(tmp_path / "b c.mtl", "newmtl Material #2\n\tKd 0 0 1 # blue\n")
    triangle = "v 0 0 {0}\n  v\t{1} 0 {0}\nv 0 10 {0}\nusemtl Material #{0}\nf -3//1 -2//1 \\\n-1//1 # last\n"
    text = "# mtllib old.mtl\nmtllib a.mtl b c.mtl\n" + triangle.format(1, 20) + triangle.format(2, 60)
    mesh = read_mesh(write(tmp_path / "part.obj", text), "mm").mesh
    assert_allclose(mesh.face_areas @ mesh.colors[mesh.faces[:, 0]] * 1e6, (100, 0, 300), atol=0.01)


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("skin.png", "materials/textures/skin.png"),
        ("..\\Maps\\Skin.PNG", "maps/skin.png"),
        ("C:\\Users\\me\\My Pictures\\skin.png", "meshes/skin.png"),
        ("-clamp on -bm 0.5 -mm 0 1 my skin.png", "meshes/my skin.png"),
        ("package://not_sourced/meshes/textures/skin.png", "meshes/textures/skin.png"),
    ],
)
def test_a_texture_is_found_however_its_path_is_written(tmp_path, written, stored):
    write(tmp_path / "meshes/PART.MTL", f"newmtl skin\nmap_Kd {written}\n")
    write(tmp_path / stored, png(GREEN))
    mesh = read_mesh(write(tmp_path / "meshes/part.obj", TEXTURED_OBJ), "mm").mesh
    assert_allclose(color(mesh), GREEN)


@pytest.mark.parametrize(("options", "expected"), [("", RED), ("-s 3 1 1", BLUE), ("-o 0.5", BLUE)])
def test_an_mtl_scales_and_shifts_its_texture(tmp_path, options, expected):
    write(tmp_path / "part.mtl", f"newmtl skin\nmap_Kd {options} skin.png\n")
    write(tmp_path / "skin.png", png(RED, BLUE))
    assert_allclose(color(read_mesh(write(tmp_path / "part.obj", TEXTURED_OBJ), "mm").mesh), expected)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("v 0,5 1 1", "'v 0,5 1 1' in line 4"),
        ("f 1 2 9", "not there"),
        ("f 0 1 2", "not there"),
        ("surf 0 1", "free-form"),
    ],
)
def test_a_faulty_obj_is_refused(tmp_path, line, cause):
    with pytest.raises(ValueError, match=cause):
        read_mesh(write(tmp_path / "part.obj", f"v 0 0 0\nv 80 0 0\nv 0 50 0\n{line}\nf 1 2 3\n"), "mm")


def test_a_text_stl_may_have_any_name_but_must_be_whole(tmp_path):
    solid = trimesh.creation.box((10, 10, 10)).export(file_type="stl_ascii").encode().replace(b"\n", b"\r\n")
    data = solid.replace(b"solid", b"solid Geh\xe4use", 1) + b"\r\n" + solid
    assert area(read_mesh(write(tmp_path / "part.stl", data), "mm").mesh) == pytest.approx(1200)
    with pytest.raises(ValueError, match="truncated"):
        read_mesh(write(tmp_path / "part.stl", data[:-200]), "mm")


def test_gltf_multiplies_factor_vertex_colours_and_texture_as_linear_light(tmp_path):
    attributes = {
        "COLOR_0": np.full((3, 4), (65535, 14027, 65535, 65535), np.uint16),  # 0.214, which is 0.5 in sRGB
        "TEXCOORD_0": np.full((3, 2), 0.25, np.float32),
        "TEXCOORD_1": np.full((3, 2), 0.75, np.float32),
    }
    surface = {"baseColorFactor": [0.214, 1, 1, 1], "baseColorTexture": {"index": 0, "texCoord": 1}}
    materials = [{"pbrMetallicRoughness": surface}]
    path = write_glb(tmp_path / "a.glb", attributes, png(BLUE, RED + GREEN), materials=materials)
    assert_allclose(color(read_mesh(path).mesh), (0.5, 0.5, 0), atol=0.01)


def test_a_gltf_texture_is_scaled_then_turned_then_shifted(tmp_path):
    transform = {"scale": [1, 2], "rotation": np.pi / 2, "offset": [0.1, 0.5]}
    texture = {"index": 0, "extensions": {"KHR_texture_transform": transform}}
    uv = {"TEXCOORD_0": np.full((3, 2), (0.2, 0.3), np.float32)}
    path = write_glb(
        tmp_path / "a.glb", uv, png(RED), materials=[{"pbrMetallicRoughness": {"baseColorTexture": texture}}]
    )
    assert_allclose(read_mesh(path).mesh.uv[0], (0.7, 1 - 0.3), atol=1e-6)


def test_a_mirrored_gltf_node_still_faces_outwards(tmp_path):
    nodes = [
        {"children": [1], "translation": [1, 0, 0], "rotation": [0, 0, 1, 0]},
        {"mesh": 0, "scale": [-2, 1, 1]},
    ]
    mesh = read_mesh(write_glb(tmp_path / "a.glb", nodes=nodes)).mesh
    assert_allclose(mesh.bounds, [[1, -0.1, 0], [1.2, 0, 0]], atol=1e-6)
    assert_allclose(normals(mesh), [[0, 0, 1]], atol=1e-6)


@pytest.mark.parametrize(("mode", "order"), [(5, [0, 1, 2, 3]), (6, [0, 1, 3, 2])])
def test_gltf_strips_and_fans_are_read(tmp_path, mode, order):
    square = np.vstack([TRIANGLE, TRIANGLE.sum(axis=0)])[order]
    mesh = read_mesh(write_glb(tmp_path / "a.glb", {"POSITION": square}, primitive={"mode": mode})).mesh
    assert_allclose(normals(mesh), [[0, 0, 1]] * 2)


def test_a_gltf_file_finds_its_buffers(tmp_path):
    for name, data in trimesh.Scene(trimesh.creation.box((0.1, 0.1, 0.1))).export(file_type="gltf").items():
        write(tmp_path / name, data)
    assert area(read_mesh(tmp_path / "model.gltf").mesh) == pytest.approx(60_000)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"extensionsRequired": ["EXT_meshopt_compression"]}, "EXT_meshopt_compression"),
        ({"nodes": [{"mesh": 0, "skin": 0}]}, "skin"),
        ({"nodes": [{"mesh": 0, "children": [0]}]}, "damaged"),
    ],
)
def test_a_gltf_that_would_be_misread_is_refused(tmp_path, content, cause):
    with pytest.raises(ValueError, match=cause):
        read_mesh(write_glb(tmp_path / "a.glb", **content))


def test_collada_brings_its_units_up_axis_colour_and_mirrored_node(tmp_path):
    asset = '<unit meter="0.01"/><up_axis>Y_UP</up_axis>'
    file = read_mesh(
        write_collada(tmp_path / "u.dae", asset, node="<translate>0 0 5</translate><scale>-1 1 1</scale>")
    )
    assert (file.units, file.up_axis) == ("cm", "y")
    assert area(file.mesh) == pytest.approx(100 * U_AREA)
    assert_allclose(file.mesh.bounds, [[-0.6, 0, 0.05], [0, 0.4, 0.05]], atol=1e-6)
    assert_allclose(normals(file.mesh)[:, 2], 1)
    assert_allclose(color(file.mesh), RED)


def test_collada_finds_a_texture_as_gazebo_lays_it_out(tmp_path):
    write(tmp_path / "materials/textures/my skin.png", png(RED, BLUE))
    path = write_collada(tmp_path / "meshes/u.dae", diffuse=DAE_TEXTURE, picture="my%20skin.png")
    assert_allclose(color(read_mesh(path).mesh), BLUE)


def test_collada_with_a_missing_part_is_refused(tmp_path):
    with pytest.raises(ValueError, match="lid"):
        read_mesh(write_collada(tmp_path / "u.dae", node='<instance_geometry url="#lid"/>'))


@pytest.mark.parametrize(("inches", "units", "scale"), [(False, "mm", 1), (True, "in", 25.4)])
def test_step_brings_its_units_and_keeps_its_frame(tmp_path, inches, units, scale):
    file = read_mesh(write_step(tmp_path / "u.STEP", inches))
    assert (file.units, file.warnings, file.mesh.has_colors) == (units, [], False)
    assert area(file.mesh) == pytest.approx(U_AREA * scale**2)
    assert_allclose(file.mesh.bounds * 1000 / scale, [[0, 0, 0], [60, 40, 0]], atol=1e-4)


def test_step_never_loses_a_face_or_a_part_silently(tmp_path):
    whole = write_step(tmp_path / "u.step").read_text()

    def read_with(entity):
        return read_mesh(write(tmp_path / "u.step", whole.replace("DATA;", f"DATA;\n#900={entity};")))

    assert "1 face(s)" in read_with("ADVANCED_FACE('',(),#901,.T.)").warnings[0]
    with pytest.raises(ValueError, match=r"other files, such as lid\.stp"):
        read_with("DOCUMENT_FILE('lid.stp','',$,#901,'',$)")


def test_3mf_brings_its_units_colours_and_parts_from_other_files(tmp_path):
    paints = (
        '<basematerials id="5"><base displaycolor="#FF0000"/><base displaycolor="#0000FFFF"/></basematerials>'
    )
    resources = paints + object_3mf('id="1" pid="5" pindex="1"') + object_3mf('id="2" type="support"')
    build = """<item objectid="1"/><item objectid="2"/>
    <item objectid="1" p:path="/3D/Lid.model" transform="-2 0 0 0 1 0 0 0 1 0 0 3"/>"""
    lid = {"3D/lid.model": model_3mf(paints + object_3mf(triangle='pid="5" p1="0"'), "", 'unit="centimeter"')}
    mesh = read_mesh(
        write_3mf(tmp_path / "a.3mf", model_3mf(resources, build, 'unit="centimeter"'), lid)
    ).mesh
    assert_allclose(mesh.face_areas @ mesh.colors[mesh.faces[:, 0]] * 1e4, (100, 0, 50), atol=1e-4)
    assert_allclose(mesh.bounds, [[-0.2, 0, 0], [0.1, 0.1, 0.03]], atol=1e-6)
    assert_allclose(normals(mesh)[:, 2], 1)


@pytest.mark.parametrize(
    ("attributes", "files", "cause"),
    [
        ('requiredextensions="b"', {}, "beamlattice"),
        ("", {"Metadata/model_settings.config": '<part subtype="negative_part"/>'}, "negative volumes"),
    ],
)
def test_a_3mf_that_would_be_misread_is_refused(tmp_path, attributes, files, cause):
    with pytest.raises(ValueError, match=cause):
        read_mesh(
            write_3mf(tmp_path / "a.3mf", model_3mf(object_3mf(), '<item objectid="1"/>', attributes), files)
        )


def test_a_3mf_body_takes_its_parents_colour(tmp_path):
    paint = '<colorgroup id="5"><color color="#00FF00"/></colorgroup>'
    parent = '<object id="2" pid="5" pindex="0"><components><component objectid="1"/></components></object>'
    path = write_3mf(tmp_path / "a.3mf", model_3mf(paint + object_3mf() + parent, '<item objectid="2"/>'))
    assert_allclose(color(read_mesh(path).mesh), GREEN)


def test_a_3mf_that_unpacks_to_gigabytes_is_refused_by_its_listing(tmp_path):
    with ZipFile(tmp_path / "a.3mf", "w", ZIP_DEFLATED) as archive:
        archive.writestr("3D/3dmodel.model", "")
        archive.filelist[0].file_size = 2 * 10**9
    with pytest.raises(ValueError, match="unpacks to over 500 MB"):
        read_mesh(tmp_path / "a.3mf")


def test_a_3mf_whose_components_multiply_is_refused(tmp_path):
    level = '<object id="{}"><components>' + '<component objectid="{below}"/>' * 10 + "</components></object>"
    resources = object_3mf() + "".join(level.format(number + 1, below=number) for number in range(1, 10))
    with pytest.raises(ValueError, match="places over"):
        read_mesh(write_3mf(tmp_path / "a.3mf", model_3mf(resources, '<item objectid="10"/>')))


def test_a_huge_texture_is_refused_by_its_header(tmp_path):
    small = png(RED)
    header = b"IHDR" + struct.pack(">2I", 9000, 9000) + small[24:29]
    write(tmp_path / "a.png", small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])
    with pytest.raises(ValueError, match=r"a\.png, which is over the limit"):
        read_mesh(write_collada(tmp_path / "u.dae", diffuse=DAE_TEXTURE))


@pytest.mark.parametrize("name", ["u.dae", "u.step", "u.3mf"])
def test_a_truncated_cad_file_is_refused(tmp_path, name):
    writers = {
        "u.dae": write_collada,
        "u.step": write_step,
        "u.3mf": lambda path: write_3mf(path, model_3mf()),
    }
    data = writers[name](tmp_path / name).read_bytes()
    with pytest.raises(ValueError, match=f"{name} is truncated"):
        read_mesh(write(tmp_path / name, data[: int(0.9 * len(data))]))


def test_a_mesh_that_git_lfs_has_not_fetched_is_named_as_such(tmp_path):
    with pytest.raises(ValueError, match="git lfs pull"):
        read_mesh(write(tmp_path / "part.dae", "version https://git-lfs.github.com/spec/v1\n"))


@pytest.mark.parametrize(("scale", "units", "read_in"), [(1, "m", "m"), (1, "mm", "m"), (1000, "mm", "mm")])
def test_where_units_contradict_the_file_the_only_plausible_size_is_taken_and_said(
    tmp_path, scale, units, read_in
):
    file = read_mesh(write_glb(tmp_path / "a.glb", {"POSITION": TRIANGLE * scale}), units)
    assert (file.units, area(file.mesh)) == (read_in, pytest.approx(5000))
    assert ["with --units mm" in warning for warning in file.warnings] == [True] * (units == "mm")


def test_units_that_contradict_the_file_are_refused_if_both_sizes_are_plausible(tmp_path):
    with pytest.raises(
        ValueError, match=r"0.0721 m across in the units that it states \(mm\), and 0.721 m .* cm"
    ):
        read_mesh(write_collada(tmp_path / "u.dae"), "cm")
