// The model, which turns under the pointer. It is drawn without perspective, through a depth buffer.
const MOST_MODEL_ZOOM = 8;

class ModelView {
  /** `actions` has select(index) and add(point). */
  constructor(canvas, actions) {
    Object.assign(this, { canvas, actions });
    this.rotation = product(rotationFromVector([2.1, 0, 0]), rotationFromVector([0, 0, 0.5]));
    followPresses(canvas, place => ({
      click: () => this.pick(place),
      drag: (_, [x, y]) => {
        this.rotation = product(rotationFromVector([y / 90, -x / 90, 0]), this.rotation);
        this.redraw();
      },
    }));
    followWheel(canvas, (factor, place) => this.zoomBy(factor, place));
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  show(model, points, active) {
    const isSame = model === this.model;
    Object.assign(this, { model, points, active });
    if (isSame) return this.draw();
    const center = mean(model.bounds), radius = gap(least(model.vertices, vertex => -gap(vertex, center)), center);
    Object.assign(this, { center, radius, zoom: 1 });
    this.redraw();
  }

  /** In CSS pixels a metre. */
  get scale() { return 0.48 * this.zoom * Math.min(...sizeOf(this.canvas)) / this.radius; }

  /** What is at `place` stays there, and the model then turns about the view's new middle. */
  zoomBy(factor, place) {
    const zoom = Math.max(1, Math.min(MOST_MODEL_ZOOM, this.zoom * factor));
    const shift = scaled([...minus(place, scaled(sizeOf(this.canvas), 0.5)), 0], (1 - this.zoom / zoom) / this.scale);
    this.center = zoom > 1 ? plus(this.center, apply(transposed(this.rotation), shift)) : mean(this.model.bounds);
    this.zoom = zoom;
    this.redraw();
  }

  /** A point's place, and its depth in the same units. */
  placed(point) {
    return plus(apply(this.projection, minus(point, this.center)), [this.image.width / 2, this.image.height / 2, 0]);
  }

  /** Whether nothing lies well in front of it. A corner's own pixel may be empty. */
  isVisible([x, y, depth]) {
    const { width, height } = this.image;
    return x >= 0 && y >= 0 && x < width && y < height && depth < this.depths[Math.floor(y) * width + Math.floor(x)] + 0.03 * this.radius * norm(this.projection[2]);
  }

  pick(place) {
    const away = seen => this.isVisible(seen) ? gap(place, seen) : Infinity;
    const known = least(this.points.keys(), index => away(this.placed(this.points[index].point)));
    if (known !== undefined && away(this.placed(this.points[known].point)) < REACH) return this.actions.select(known);
    const nearest = least(this.places.keys(), index => away(this.places[index]));
    const isOnModel = this.depths[Math.floor(place[1]) * this.image.width + Math.floor(place[0])] < Infinity;
    if (nearest === undefined || !(isOnModel || away(this.places[nearest]) < REACH)) return;
    const vertex = this.model.vertices[nearest], again = this.points.findIndex(each => !gap(each.point, vertex));
    if (again < 0) this.actions.add(vertex); else this.actions.select(again);
  }

  redraw() {
    const [width, height] = sizeOf(this.canvas);
    if (!this.model || !width || !height) return;
    this.image = new ImageData(width, height);
    this.depths = new Float32Array(width * height).fill(Infinity);
    this.projection = this.rotation.map(row => scaled(row, this.scale));
    this.places = this.model.vertices.map(vertex => this.placed(vertex));
    this.model.faces.forEach((face, index) => this.fill(face.map(corner => this.places[corner]), this.model.colors[index]));
    this.draw();
  }

  fill([a, b, c], color) {
    const { width, height, data } = this.image, normal = cross(minus(b, a), minus(c, a)), area = normal[2];
    const rgba = [...scaled(color, 0.4 + 0.7 * Math.abs(dot(unit(normal), [0.25, 0.45, 0.86]))), 255];
    const span = (axis, count) => [
      Math.max(0, Math.ceil(Math.min(a[axis], b[axis], c[axis]) - 0.5)), Math.min(count, Math.max(a[axis], b[axis], c[axis])),
    ];
    const [left, right] = span(0, width), [top, bottom] = span(1, height);
    for (let y = top + 0.5; y <= bottom; y++) for (let x = left + 0.5; x <= right; x++) {
      const atA = ((b[0] - x) * (c[1] - y) - (c[0] - x) * (b[1] - y)) / area;
      const atB = ((c[0] - x) * (a[1] - y) - (a[0] - x) * (c[1] - y)) / area;
      const depth = atA * a[2] + atB * b[2] + (1 - atA - atB) * c[2], pixel = (y - 0.5) * width + x - 0.5;
      if (Math.min(atA, atB, 1 - atA - atB) >= -1e-9 && depth < this.depths[pixel]) {
        this.depths[pixel] = depth;
        data.set(rgba, 4 * pixel);
      }
    }
  }

  draw() {
    if (!this.image) return;
    const context = cleared(this.canvas), layer = new OffscreenCanvas(this.image.width, this.image.height);
    layer.getContext("2d").putImageData(this.image, 0, 0);
    context.drawImage(layer, 0, 0);
    this.points.forEach(({ point }, index) => {
      const seen = this.placed(point);
      context.globalAlpha = this.isVisible(seen) ? 1 : 0.35;
      drawMark(context, seen, index + 1, index === this.active);
    });
  }
}
