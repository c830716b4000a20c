"""Small mesh files, written as exporters write them."""

import json
import struct
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from PIL import Image

from purse_ros.training.object_model import sample_surface

CASES = Path(__file__).parents[1] / "cases"
RED, GREEN, BLUE = np.eye(3)
# A U in the plane z = 0, counter-clockwise. A fan from its first corner would cover the notch.
U_OUTLINE = [(0, 0), (60, 0), (60, 40), (50, 40), (50, 10), (10, 10), (10, 30), (0, 30)]
U_AREA = 1100
TRIANGLE = np.array([[0, 0, 0], [0.1, 0, 0], [0, 0.1, 0]], np.float32)


def area(mesh):
    """In mm²."""
    return mesh.face_areas.sum() * 1e6


def color(mesh):
    return sample_surface(mesh, 500)[1].mean(axis=0)


def normals(mesh):
    return mesh.corner_normals[:, 0] / np.linalg.norm(mesh.corner_normals[:, 0], axis=1, keepdims=True)


def png(*columns):
    """A picture with a stripe of each colour, from left to right."""
    file = BytesIO()
    Image.fromarray(np.uint8(255 * np.array([columns])).repeat(32, axis=1)).save(file, "png")
    return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_glb(path, attributes=(), picture=b"", primitive=(), **content):
    """One primitive, of TRIANGLE unless the attributes have a POSITION."""
    arrays = {"POSITION": TRIANGLE, **dict(attributes)}
    blobs = [*(array.tobytes() for array in arrays.values()), picture]
    types = {"float32": 5126, "uint8": 5121, "uint16": 5123}
    primitive = {"attributes": {name: i for i, name in enumerate(arrays)}, **dict(primitive)}
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive | ({"material": 0} if "materials" in content else {})]}],
        "accessors": [
            {"bufferView": i, "count": len(array), "type": f"VEC{array.shape[1]}"}
            | {"componentType": types[array.dtype.name], "normalized": array.dtype != np.float32}
            for i, array in enumerate(arrays.values())
        ],
        "bufferViews": [
            {"buffer": 0, "byteOffset": sum(map(len, blobs[:i])), "byteLength": len(blob)}
            for i, blob in enumerate(blobs)
        ],
        "buffers": [{"byteLength": sum(map(len, blobs))}],
        "images": [{"bufferView": len(arrays)}],
        "textures": [{"source": 0}],
        **content,
    }
    chunks = ((b"JSON", json.dumps(document).encode()), (b"BIN\0", b"".join(blobs)))
    body = b"".join(struct.pack("<I", len(data)) + kind + data for kind, data in chunks)
    return write(path, b"glTF" + struct.pack("<2I", 2, 12 + len(body)) + body)


def write_collada(
    path, asset='<unit meter="0.001"/>', diffuse="<color>1 0 0 1</color>", node="", picture="a.png"
):
    """The U as one polygon. All its texture coordinates lie in a picture's right half."""
    points = " ".join(f"{x} {y} 0" for x, y in U_OUTLINE)

    def source(name, numbers, *parameters):
        accessor = "".join(f'<param name="{each}" type="float"/>' for each in parameters)
        return f"""<source id="{name}"><float_array id="{name}s">{numbers}</float_array>
        <technique_common><accessor source="#{name}s">{accessor}</accessor></technique_common></source>"""

    return write(
        path,
        f"""<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1"><asset>{asset}</asset>
        <library_images><image id="image"><init_from>{picture}</init_from></image></library_images>
        <library_effects><effect id="effect"><profile_COMMON>
          <newparam sid="surface"><surface type="2D"><init_from>image</init_from></surface></newparam>
          <newparam sid="sampler"><sampler2D><source>surface</source></sampler2D></newparam>
          <technique sid="common"><phong><diffuse>{diffuse}</diffuse></phong></technique>
        </profile_COMMON></effect></library_effects>
        <library_materials><material id="paint"><instance_effect url="#effect"/></material></library_materials>
        <library_geometries><geometry id="u"><mesh>
          {source("point", points, "X", "Y", "Z")}{source("uv", "0.75 0.5", "S", "T")}
          <vertices id="corners"><input semantic="POSITION" source="#point"/></vertices>
          <polylist count="1" material="slot">
            <input semantic="VERTEX" source="#corners" offset="0"/><input semantic="TEXCOORD" source="#uv" offset="1"/>
            <vcount>8</vcount><p>{" ".join(f"{i} 0" for i in range(8))}</p>
          </polylist>
        </mesh></geometry></library_geometries>
        <library_visual_scenes><visual_scene id="scene"><node>{node}<instance_geometry url="#u"><bind_material>
          <technique_common><instance_material symbol="slot" target="#paint"/></technique_common>
        </bind_material></instance_geometry></node></visual_scene></library_visual_scenes>
        <scene><instance_visual_scene url="#scene"/></scene></COLLADA>""",
    )


def model_3mf(resources="", build="", attributes=""):
    return f"""<model xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02" {attributes}
    xmlns:p="http://schemas.microsoft.com/3dmanufacturing/production/2015/06"
    xmlns:b="http://schemas.microsoft.com/3dmanufacturing/beamlattice/2017/02">
    <resources>{resources}</resources><build>{build}</build></model>"""


def object_3mf(attributes='id="1"', triangle=""):
    """A right triangle with legs of 10 units."""
    vertices = "".join(f'<vertex x="{x}" y="{y}" z="0"/>' for x, y in ((0, 0), (10, 0), (0, 10)))
    return f"""<object {attributes}><mesh><vertices>{vertices}</vertices>
    <triangles><triangle v1="0" v2="1" v3="2" {triangle}/></triangles></mesh></object>"""


def write_3mf(path, model, files=()):
    link = '<Relationships><Relationship Target="/3D/3dmodel.model" Type="2013/01/3dmodel"/></Relationships>'
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, data in {"_rels/.rels": link, "3D/3dmodel.model": model, **dict(files)}.items():
            archive.writestr(name, data)
    return path


def write_step(path, inches=False):
    """The U as one flat face, in millimetres or inches."""
    entities = []

    def add(text):
        entities.append(text)
        return f"#{len(entities)}"

    length = add("(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT(.MILLI.,.METRE.))")
    if inches:
        inch = add(f"LENGTH_MEASURE_WITH_UNIT(LENGTH_MEASURE(25.4),{length})")
        exponents = add("DIMENSIONAL_EXPONENTS(1.,0.,0.,0.,0.,0.,0.)")
        length = add(f"(CONVERSION_BASED_UNIT('INCH',{inch})LENGTH_UNIT()NAMED_UNIT({exponents}))")
    angle = add("(NAMED_UNIT(*)PLANE_ANGLE_UNIT()SI_UNIT($,.RADIAN.))")
    context = add(
        f"(GEOMETRIC_REPRESENTATION_CONTEXT(3)GLOBAL_UNIT_ASSIGNED_CONTEXT(({length},{angle}))"
        "REPRESENTATION_CONTEXT('',''))"
    )
    points = [add(f"CARTESIAN_POINT('',({x}.,{y}.,0.))") for x, y in U_OUTLINE]
    vertices, edges = [add(f"VERTEX_POINT('',{point})") for point in points], []
    for i in range(8):
        j = (i + 1) % 8
        line = add(f"POLYLINE('',({points[i]},{points[j]}))")
        edge = add(f"EDGE_CURVE('',{vertices[i]},{vertices[j]},{line},.T.)")
        edges.append(add(f"ORIENTED_EDGE('',*,*,{edge},.T.)"))
    loop = add(f"EDGE_LOOP('',({','.join(edges)}))")
    bound, up = add(f"FACE_OUTER_BOUND('',{loop},.T.)"), add("DIRECTION('',(0.,0.,1.))")
    placement = add(f"AXIS2_PLACEMENT_3D('',{points[0]},{up},$)")
    plane = add(f"PLANE('',{placement})")
    face = add(f"ADVANCED_FACE('',({bound}),{plane},.T.)")
    shell = add(f"OPEN_SHELL('',({face}))")
    surface = add(f"SHELL_BASED_SURFACE_MODEL('',({shell}))")
    shape = add(f"MANIFOLD_SURFACE_SHAPE_REPRESENTATION('',({surface}),{context})")
    application = add("APPLICATION_CONTEXT('')")
    field = add(f"PRODUCT_CONTEXT('',{application},'mechanical')")
    product = add(f"PRODUCT('u','u','',({field}))")
    formation = add(f"PRODUCT_DEFINITION_FORMATION('','',{product})")
    stage = add(f"PRODUCT_DEFINITION_CONTEXT('part definition',{application},'design')")
    definition = add(f"PRODUCT_DEFINITION('','',{formation},{stage})")
    defined = add(f"PRODUCT_DEFINITION_SHAPE('','',{definition})")
    add(f"SHAPE_DEFINITION_REPRESENTATION({defined},{shape})")
    header = (
        "FILE_DESCRIPTION((''),'2;1');FILE_NAME('','',(''),(''),'','','');FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));"
    )
    data = "".join(f"#{number}={text};\n" for number, text in enumerate(entities, 1))
    return write(
        path, f"ISO-10303-21;\nHEADER;\n{header}\nENDSEC;\nDATA;\n{data}ENDSEC;\nEND-ISO-10303-21;\n"
    )
