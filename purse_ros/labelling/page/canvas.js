// What the model's view and the frame's view share. A place is [x, y] in a canvas, in CSS pixels.
const COLORS = { active: "#ffe128", other: "#3cd2ff", wrong: "#ff5a4d", outline: "#5aff5a" };
const REACH = 10;  // A press this near a mark is on it.
const STILL = 3;  // A press that moves no more is a click.

const sizeOf = canvas => [canvas.clientWidth, canvas.clientHeight];

function placeOf(event, canvas) {
  const box = canvas.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}

/** An empty context, as sharp as the screen. */
function cleared(canvas, size = sizeOf(canvas)) {
  [canvas.width, canvas.height] = size.map(side => Math.max(1, Math.round(side * devicePixelRatio)));
  const context = canvas.getContext("2d");
  context.scale(canvas.width / size[0], canvas.height / size[1]);
  return context;
}

/** `onPress(place)` gives what to do next: {click(), drag(place, shift), drop()}. */
function followPresses(canvas, onPress) {
  let press = null;
  canvas.onpointerdown = event => {
    if (event.button) return;
    const place = placeOf(event, canvas);
    press = { last: place, isDrag: false, ...onPress(place) };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = event => {
    const place = placeOf(event, canvas);
    if (!press || !(press.isDrag ||= gap(place, press.last) > STILL)) return;
    press.drag(place, minus(place, press.last));
    press.last = place;
  };
  canvas.onpointerup = canvas.onpointercancel = event => {
    if (press?.isDrag) press.drop?.();
    else if (event.type === "pointerup") press?.click();
    press = null;
  };
}

/** `onZoom(factor, place)`. Browsers count the wheel's turn in pixels or in lines. */
function followWheel(canvas, onZoom) {
  canvas.addEventListener("wheel", event => {
    event.preventDefault();
    onZoom(1.3 ** -(event.deltaY / (event.deltaMode ? 3 : 100)), placeOf(event, canvas));
  }, { passive: false });
}

/** A numbered ring that leaves its centre in sight. The active one has cross hairs too. */
function drawMark(context, [x, y], number, isActive, color = isActive ? COLORS.active : COLORS.other) {
  const path = new Path2D();
  path.arc(x, y, isActive ? 9 : 6, 0, 2 * Math.PI);
  for (const [dx, dy] of isActive ? [[1, 0], [0, 1], [-1, 0], [0, -1]] : []) {
    path.moveTo(x + 4 * dx, y + 4 * dy);
    path.lineTo(x + 15 * dx, y + 15 * dy);
  }
  Object.assign(context, { font: "bold 14px sans-serif", strokeStyle: "#000", lineWidth: 3.5, lineJoin: "round" });
  context.stroke(path);
  context.strokeText(number, x + 9, y - 9);
  Object.assign(context, { strokeStyle: color, fillStyle: color, lineWidth: 1.5 });
  context.stroke(path);
  context.fillText(number, x + 9, y - 9);
}
