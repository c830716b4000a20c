// One frame, large, with its marks and the fitted outline. A pixel's centre is at whole numbers.
const MOST_ZOOM = 24, SILHOUETTE_SIDE = 800;

class FrameView {
  /** `actions` has click(pixel, index of the mark there) and move(index, pixel). */
  constructor(canvas, actions) {
    Object.assign(this, { canvas, views: new Map() });
    followPresses(canvas, place => {
      const index = this.markAt(place), click = () => actions.click(this.pixelAt(place), index);
      if (index === undefined) return { click, drag: (_, shift) => this.pan(shift) };
      const grip = minus(this.placeOf(this.marks[index].pixel), place);
      return {
        click,
        drag: to => {
          this.marks[index].pixel = this.pixelAt(plus(to, grip)) ?? this.marks[index].pixel;
          this.draw();
        },
        drop: () => actions.move(index, this.marks[index].pixel),
      };
    });
    followWheel(canvas, (factor, place) => this.zoomBy(factor, place));
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  /** `marks` has {pixel, fitted, isWrong} for each point. `outline` is {model, pose}, or null. */
  show(frame, marks, active, outline) {
    if (frame !== this.frame || outline?.pose !== this.pose) this.silhouette = outline && silhouetteOf(frame, outline);
    Object.assign(this, { frame, marks, active, pose: outline?.pose });
    this.draw();
  }

  /** Each frame keeps its own zoom, and the pixel that is in the middle. */
  get view() { return this.views.get(this.frame) ?? { zoom: 1, center: this.frame.size.map(side => (side - 1) / 2) }; }
  get middle() { return scaled(sizeOf(this.canvas), 0.5); }
  get scale() { return this.view.zoom * Math.min(...sizeOf(this.canvas).map((side, axis) => side / this.frame.size[axis])); }

  placeOf(pixel) { return plus(this.middle, scaled(minus(pixel, this.view.center), this.scale)); }

  /** null outside the picture. */
  pixelAt(place) {
    const pixel = plus(this.view.center, scaled(minus(place, this.middle), 1 / this.scale));
    const isInside = pixel.every((value, axis) => value >= -0.5 && value <= this.frame.size[axis] - 0.5);
    return isInside ? pixel.map(value => +value.toFixed(2)) : null;
  }

  markAt(place) {
    const away = index => this.marks[index].pixel ? gap(this.placeOf(this.marks[index].pixel), place) : Infinity;
    const nearest = least(this.marks.keys(), away);
    return nearest !== undefined && away(nearest) < REACH ? nearest : undefined;
  }

  look(zoom, center) {
    if (zoom <= 1) this.views.delete(this.frame);
    else this.views.set(this.frame, { zoom, center: center.map((value, axis) => Math.max(0, Math.min(this.frame.size[axis], value))) });
    this.draw();
  }

  pan(shift) { this.look(this.view.zoom, minus(this.view.center, scaled(shift, 1 / this.scale))); }

  /** What is at `place` stays there. */
  zoomBy(factor, place = this.middle) {
    const { zoom, center } = this.view, next = Math.min(MOST_ZOOM, zoom * factor);
    this.look(next, plus(center, scaled(minus(place, this.middle), (1 - zoom / next) / this.scale)));
  }

  draw() {
    if (!this.frame) return;
    const context = cleared(this.canvas);
    context.drawImage(this.frame.image, ...this.placeOf([-0.5, -0.5]), ...scaled(this.frame.size, this.scale));
    if (this.silhouette) context.drawImage(this.outline(), 0, 0, ...sizeOf(this.canvas));
    this.marks.forEach(({ pixel, fitted, isWrong }, index) => {
      if (!pixel) return;
      if (fitted) {
        Object.assign(context, { strokeStyle: COLORS.wrong, lineWidth: 2 });
        context.beginPath();
        for (const end of [pixel, fitted]) context.lineTo(...this.placeOf(end));
        context.stroke();
      }
      drawMark(context, this.placeOf(pixel), index + 1, index === this.active, isWrong ? COLORS.wrong : undefined);
    });
  }

  /** The silhouette shifted each way, less the silhouette. */
  outline() {
    const { canvas, corner, size } = this.silhouette, context = cleared(document.createElement("canvas"), sizeOf(this.canvas));
    const stamp = shift => context.drawImage(canvas, ...plus(this.placeOf(corner), shift), ...scaled(size, this.scale));
    [[2, 0], [0, 2], [-2, 0], [0, -2]].forEach(stamp);
    context.globalCompositeOperation = "destination-out";
    stamp([0, 0]);
    return context.canvas;
  }
}

/** The part of a frame that the model covers: a canvas, with its corner and size in the frame's pixels. */
function silhouetteOf(frame, { model, pose }) {
  const pixels = model.vertices.map(vertex => seenAt(frame, pose, vertex));
  const end = (axis, sign) => Math.max(0, Math.min(frame.size[axis], least(pixels, pixel => sign * pixel[axis])?.[axis] ?? 0));
  const corner = [0, 1].map(axis => end(axis, 1) - 2), size = [0, 1].map(axis => end(axis, -1) + 2 - corner[axis]);
  const scale = SILHOUETTE_SIDE / Math.max(...size), context = cleared(document.createElement("canvas"), scaled(size, scale));
  const places = pixels.map(pixel => scaled(minus(pixel, corner), scale));
  context.fillStyle = COLORS.outline;
  for (const face of model.faces) {  // All wind one way, so that none cuts a hole in another.
    const [a, b, c] = face.map(index => places[index]);
    const isClockwise = (b[0] - a[0]) * (c[1] - a[1]) > (c[0] - a[0]) * (b[1] - a[1]);
    context.moveTo(...a);
    for (const place of isClockwise ? [b, c] : [c, b]) context.lineTo(...place);
  }
  context.fill();
  return { canvas: context.canvas, corner, size };
}
