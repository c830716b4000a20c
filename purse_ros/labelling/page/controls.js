// What is chosen, what each control does, and the page's words.
const byId = id => document.getElementById(id);
const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

const { key, models, frames, lenses, limits } = JSON.parse(byId("scene").textContent);
frames.forEach((frame, index) => {
  const button = byId("frames").children[index];
  Object.assign(frame, { button, image: button.firstChild, lens: lenses[frame.lens] });
  button.onclick = () => choose({ frame });
});

const chosen = { model: models[0], frame: frames[0], index: 0 };  // `index` is the active point's.
const reviews = new Map();  // by model, until its points change
const store = new MarkStore(`purse marks ${key}`, () => choose({}));
const points = () => store.pointsOf(chosen.model.name);
const edit = change => store.edit(chosen.model.name, change);
const notify = text => byId("notice").textContent = text;

const modelView = new ModelView(byId("model"), {
  select: index => choose({ index }),
  add(point) {
    chosen.index = points().length;
    edit(all => all.push({ point, pixels: {} }));
  },
});
const frameView = new FrameView(byId("frame"), { click: clickFrame, move: setMark });

function setMark(index, pixel) {
  chosen.index = index;
  edit(all => all[index].pixels[chosen.frame.number] = pixel);
}

/** A click never moves a mark. */
function clickFrame(pixel, indexThere) {
  const active = points()[chosen.index];
  if (!active) notify("Click a corner of the model first.");
  else if (!active.pixels[chosen.frame.number]) pixel && setMark(chosen.index, pixel);
  else if (indexThere !== undefined) choose({ index: indexThere });
  else notify(`Point ${chosen.index + 1} already has a mark in this frame. Drag that mark to move it, or choose another point.`);
}

function unmark() {
  edit(all => delete all[chosen.index]?.pixels[chosen.frame.number]);
}

function removePoint(index) {
  if (index < chosen.index) chosen.index--;
  edit(all => all.splice(index, 1));
  notify(`Removed point ${index + 1} and its marks. Undo brings them back.`);
}

function review(model) {
  const own = store.pointsOf(model.name), text = JSON.stringify(own);
  if (reviews.get(model)?.text !== text) {
    const fit = fitted(model, own, frames, limits), faults = faultsOf(model, own, fit, limits);
    const state = !own.length ? "not marked" : faults.length ? "unfinished" : fit ? "ready" : "not checked";
    reviews.set(model, { text, fit, faults, state });
  }
  return reviews.get(model);
}

function choose(changes) {
  Object.assign(chosen, changes);
  chosen.index = Math.max(0, Math.min(points().length - 1, chosen.index));
  const { model, frame, index } = chosen, { fit } = review(model);
  notify(store.isStored ? "" : "This browser keeps nothing for the page. Save before you leave it.");
  byId("object").replaceChildren(...models.map(each => (
    make("option", { selected: each === model }, `${each.name}: ${review(each).state}`)
  )));
  byId("prompt").textContent = nextStep();
  byId("undo").disabled = !store.canStep(-1);
  byId("redo").disabled = !store.canStep(1);
  byId("unmark").disabled = !points()[index]?.pixels[frame.number];
  byId("save").disabled = !store.marks.size;
  showPoints(fit);
  showFit();
  showThumbnails();
  modelView.show(model, points(), index);
  const marks = points().map(({ point, pixels }, i) => ({
    pixel: pixels[frame.number],
    fitted: fit && seenAt(frame, fit.pose, point),
    isWrong: fit?.errors.some(each => each.number === i + 1 && each.frame === frame && isTooFar(each, limits)),
  }));
  frameView.show(frame, marks, index, fit && byId("outline").checked ? { model, pose: fit.pose } : null);
}

function nextStep() {
  const { model, frame, index } = chosen, pixels = points()[index]?.pixels, what = `point ${index + 1} of ${model.name}`;
  if (!pixels) return `Click a corner of ${model.name} on the model. It needs ${limits.points} points, each marked in two frames or more.`;
  if (!pixels[frame.number]) return `Click ${what} in frame ${frame.number}. If it is hidden, choose another frame below.`;
  if (Object.keys(pixels).length < 2) return `Choose a frame from another side below, and click ${what} there too.`;
  const { state, faults } = review(model);
  if (points().length < limits.points) return "Click the next corner on the model.";
  if (faults.length) return faults[0];
  const next = models.find(each => review(each).state === "not marked");
  return `${model.name} is ${state}. Check its outline in other frames, then ${next ? `choose ${next.name} at the top left, or ` : ""}save.`;
}

function showPoints(fit) {
  const rows = points().map(({ pixels }, index) => {
    const count = Object.keys(pixels).length, worst = least(fit?.errors.filter(each => each.number === index + 1) ?? [], each => -each.error);
    const className = count < 2 ? "open" : worst && isTooFar(worst, limits) ? "bad" : "";
    const words = `${chosen.model.name} ${index + 1}: ${counted(count, "frame")}${worst ? `, ${worst.error.toFixed(1)} px` : ""}`;
    // A double click's second half would land on the next row's ×, which has moved up.
    return make("li", { className, ariaCurrent: index === chosen.index },
      make("button", { onclick: () => choose({ index }) }, words),
      make("button", { title: `Remove point ${index + 1}`, onclick: event => event.detail > 1 || removePoint(index) }, "×"));
  });
  byId("points").replaceChildren(...rows);
  rows[chosen.index]?.scrollIntoView({ block: "nearest" });
  byId("coordinates").hidden = !rows.length;
  byId("coordinates").querySelectorAll("input").forEach((input, axis) => {
    const { model: { name }, index } = chosen;
    input.value = points()[index]?.point[axis] ?? "";
    input.onchange = () => {
      if (Number.isFinite(input.valueAsNumber)) return store.edit(name, all => all[index].point[axis] = input.valueAsNumber);
      choose({});
      notify("A coordinate must be a number, in metres. It is as it was.");
    };
  });
}

function showFit() {
  const { fit, faults } = review(chosen.model), lines = [];
  if (fit) {
    const { worst } = fit, className = isTooFar(worst, limits) ? "bad" : "good";
    const onclick = () => {
      choose({ frame: worst.frame, index: worst.number - 1 });
      frameView.look(frameView.view.zoom, points()[chosen.index].pixels[worst.frame.number]);
    };
    lines.push(make("button", { id: "worst", className, onclick, title: "Show it" }, `Worst mark: ${describeMark(worst)}`));
  } else lines.push(make("p", { className: "help" }, "The outline appears once three points have two marks each."));
  const unseen = points().flatMap(each => Object.keys(each.pixels)).filter(number => !frames.some(frame => frame.number === +number));
  if (unseen.length) lines.push(make("p", {}, `This page lacks the frames of ${counted(unseen.length, "mark")}. They are kept, unchecked.`));
  if (points().length) lines.push(...faults.map(fault => make("p", { className: "open" }, fault)));
  byId("fit").replaceChildren(...lines);
}

function showThumbnails() {
  for (const { button, number } of frames) {
    const count = points().filter(each => each.pixels[number]).length;
    button.ariaCurrent = number === chosen.frame.number;
    button.classList.toggle("marked", Boolean(points()[chosen.index]?.pixels[number]));
    button.lastChild.textContent = count ? `${number} · ${count}✓` : number;
    button.title = `Frame ${number}: ${counted(count, "mark")}`;
  }
  chosen.frame.button.scrollIntoView({ block: "nearest", inline: "nearest" });
}

/** Unfinished marks are saved too, to go on with later. */
function save() {
  if (!store.marks.size) return;
  make("a", { download: "marks.json", href: URL.createObjectURL(new Blob([store.text], { type: "application/json" })) }).click();
  store.noteSaved();
  const isUnfinished = models.some(model => review(model).state === "unfinished"), dialog = byId("saved");
  dialog.querySelector("h2").textContent = isUnfinished ? "Saved, but the marks are not ready to use" : "Saved marks.json";
  dialog.querySelector("ul").replaceChildren(...models.map(model => {
    const { state, faults, fit } = review(model);
    const [className, words] = {
      "ready": ["good", `ready. Its worst mark is ${fit && describeMark(fit.worst)}.`],
      "unfinished": ["bad", faults.join(" ")],
      "not marked": ["open", "not marked, so it will get no label."],
      "not checked": ["open", "not checked, as this page lacks its frames."],
    }[state];
    return make("li", { className }, `${model.name}: ${words}`);
  }));
  byId("next").hidden = isUnfinished;
  dialog.showModal();
}

function load(file) {
  const reader = new FileReader(), refuse = cause => notify(`${file.name} was not loaded: ${cause}. Your marks are as they were.`);
  reader.onerror = () => refuse(reader.error.message);
  reader.onload = () => {
    try {
      const marks = parseMarks(reader.result), model = models.find(each => marks.get(each.name)?.length);
      if (!model) throw new Error(`it marks none of ${models.map(each => each.name).join(", ")}`);
      chosen.model = model;
      store.replace(new Map([...store.marks, ...[...marks].filter(([, points]) => points.length)]));
      store.noteSaved(formatMarks(marks));
      notify(`Loaded ${file.name}. Undo brings back what was here.`);
    } catch (error) {
      refuse(error instanceof SyntaxError ? `it is not JSON (${error.message})` : error.message);
    }
  };
  reader.readAsText(file);  // Unlike file.text(), it also reads UTF-16.
}

/** It shows the object, the point and the frame that changed, so that no mark goes unseen. */
function undoOrRedo(by) {
  const before = store.marks, differ = (a, b) => JSON.stringify(a) !== JSON.stringify(b);
  store.step(by);
  const model = [chosen.model, ...models].find(({ name }) => differ(before.get(name), store.marks.get(name)));
  if (!model) return;
  const was = before.get(model.name) ?? [], now = store.pointsOf(model.name);
  const index = [...now, undefined].findIndex((point, i) => differ(point, was[i]));
  const frame = [chosen.frame, ...frames].find(({ number }) => differ(was[index]?.pixels[number], now[index]?.pixels[number]));
  choose({ model, index, frame: frame ?? chosen.frame });
}

function stepFrame(by) {
  choose({ frame: frames.at((frames.indexOf(chosen.frame) + by) % frames.length) });
}

byId("object").onchange = ({ target }) => { choose({ model: models[target.selectedIndex], index: 0 }); target.blur(); };
byId("outline").onchange = () => choose({});
byId("file").onchange = ({ target }) => { if (target.files.length) load(target.files[0]); target.value = ""; };
const buttons = {
  "undo": () => undoOrRedo(-1), "redo": () => undoOrRedo(1), "load": () => byId("file").click(), save, unmark,
  "zoom-in": () => frameView.zoomBy(1.5), "zoom-out": () => frameView.zoomBy(1 / 1.5), "whole": () => frameView.look(1),
};
for (const [id, action] of Object.entries(buttons)) byId(id).onclick = action;

const shortcuts = {
  "ctrl+z": buttons.undo, "ctrl+shift+z": buttons.redo, "ctrl+y": buttons.redo, "ctrl+s": save,
  "arrowleft": () => stepFrame(-1), "arrowright": () => stepFrame(1), "delete": unmark, "backspace": unmark,
  "arrowup": () => choose({ index: chosen.index - 1 }), "arrowdown": () => choose({ index: chosen.index + 1 }),
};
addEventListener("keydown", event => {
  const prefix = event.ctrlKey || event.metaKey ? `ctrl+${event.shiftKey ? "shift+" : ""}` : "";
  const action = shortcuts[prefix + event.key.toLowerCase()];
  if (!action || event.altKey || byId("saved").open || event.target.matches("input[type=number], select")) return;
  event.preventDefault();
  action();
});
// The browser's storage may not outlast it, as in a private window.
addEventListener("beforeunload", event => { if (store.marks.size && !store.isSaved) event.preventDefault(); });
addEventListener("load", () => choose({ model: models.findLast(each => store.marks.has(each.name)) ?? models[0], index: Infinity }));
