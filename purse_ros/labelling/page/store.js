// The marks and their history, kept in the browser's storage. Marks are a Map from an object's name to its
// points, each {point, pixels} as in the saved file.
const UNDO_STEPS = 50;

/** From the text of a marks file. It throws an Error that says what is wrong. */
function parseMarks(text) {
  const isTable = value => value instanceof Object && !Array.isArray(value);
  const numbers = (values, count, what) => {
    const read = value => typeof value === "string" && value.trim() ? Number(value) : value;
    if (Array.isArray(values) && values.length === count && values.map(read).every(Number.isFinite)) return values.map(read);
    throw new Error(`${what} must be ${count} numbers in brackets`);
  };
  const parsePoint = (entry, what) => {
    if (!isTable(entry?.pixels)) throw new Error(`${what} has no pixels by frame`);
    const pixels = Object.entries(entry.pixels).map(([frame, pixel]) => {
      if (!/^\s*\d+\s*$/.test(frame)) throw new Error(`${what} has "${frame}" where a frame's number belongs`);
      return [Number(frame), numbers(pixel, 2, `${what} in frame ${frame}`)];
    });
    return { point: numbers(entry.point, 3, what), pixels: Object.fromEntries(pixels) };
  };
  const content = JSON.parse(text);
  if (!isTable(content) || !Object.values(content).every(Array.isArray)) throw new Error("it must list points under each object's name");
  return new Map(Object.entries(content).map(([name, points]) => (
    [name, points.map((entry, index) => parsePoint(entry, `point ${index + 1} of ${name}`))]
  )));
}

/** A point a line. Objects with no points are left out. */
function formatMarks(marks) {
  const objects = [...marks].filter(([, points]) => points.length).map(([name, points]) => (
    ` ${JSON.stringify(name)}: [\n${points.map(each => `  ${JSON.stringify(each)}`).join(",\n")}\n ]`
  ));
  return `{\n${objects.join(",\n")}\n}\n`;
}

class MarkStore {
  /** `key` names the recording, so that another one's page has its own marks. */
  constructor(key, onChange) {
    Object.assign(this, { key, onChange, isStored: true });
    const empty = formatMarks(new Map());
    this.history = { versions: [empty], at: 0, saved: empty };  // Each version is a file's text.
    this.restore();
    addEventListener("storage", event => {  // The page is open in another tab too.
      if (event.key === key) { this.restore(); onChange(); }
    });
  }

  get text() { return this.history.versions[this.history.at]; }
  get isSaved() { return this.text === this.history.saved; }
  canStep(by) { return this.history.at + by in this.history.versions; }
  pointsOf(name) { return this.marks.get(name) ?? []; }

  restore() {
    try {
      this.history = JSON.parse(localStorage.getItem(this.key)) ?? this.history;
    } catch {
      this.isStored = false;
    }
    this.marks = parseMarks(this.text);
  }

  update(changes) {
    Object.assign(this.history, changes);
    this.marks = parseMarks(this.text);
    try {
      localStorage.setItem(this.key, JSON.stringify(this.history));
      this.isStored = true;
    } catch {
      this.isStored = false;
    }
    this.onChange();
  }

  replace(marks) {
    const text = formatMarks(marks), versions = [...this.history.versions.slice(0, this.history.at + 1).slice(-UNDO_STEPS), text];
    this.update(text === this.text ? {} : { versions, at: versions.length - 1 });
  }

  /** `change` alters one object's list of points in place. */
  edit(name, change) {
    const points = this.pointsOf(name);
    change(points);
    this.replace(this.marks.set(name, points));
  }

  /** Undo is a step by -1. */
  step(by) { if (this.canStep(by)) this.update({ at: this.history.at + by }); }
  noteSaved(saved = this.text) { this.update({ saved }); }
}
