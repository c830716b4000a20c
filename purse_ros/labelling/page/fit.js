// A preview of what `purse label --marks` will make of an object's points. It follows marks.py, whose limits it is given.

/** The marks that lie in this page's frames. Points are numbered from 1, as the command numbers them. */
function sightingsOf(points, frames) {
  return points.flatMap(({ point, pixels }, index) => frames.filter(frame => pixels[frame.number]).map(frame => (
    { number: index + 1, point, frame, ideal: undistorted(frame.lens, pixels[frame.number]) }
  )));
}

/** Where the rays of one point's sightings meet. */
function triangulated(sightings) {
  const rows = sightings.flatMap(({ frame: { projection }, ideal }) => (
    ideal.map((value, axis) => minus(scaled(projection[2], value), projection[axis]))
  ));
  return leastSquares(rows.map(row => row.slice(0, 3)), rows.map(row => -row[3]));
}

const residual = (pose, { frame, point, ideal }) => minus(idealPixel(frame, moved(pose, point)), ideal);

/** Gauss-Newton with SciPy's soft L1 loss, so that one wrong mark stands out and does not spread. */
function refined(pose, sightings, center) {
  const residuals = each => sightings.flatMap(sighting => residual(each, sighting));
  const cost = each => residuals(each).reduce((sum, value) => sum + Math.hypot(1, value), 0);
  const stepped = step => {
    const rotation = product(rotationFromVector(step.slice(0, 3)), pose.rotation);
    return { rotation, translation: minus(plus(moved(pose, center), step.slice(3)), apply(rotation, center)) };
  };
  const tiny = 1e-6, axes = [0, 1, 2, 3, 4, 5];
  for (let round = 0; round < 100; round++) {
    const errors = residuals(pose), weights = errors.map(value => (1 + value ** 2) ** -0.25);
    const slopes = axes.map(axis => minus(residuals(stepped(axes.map(i => i === axis ? tiny : 0))), errors));
    const rows = transposed(slopes).map((row, i) => scaled(row, weights[i] / tiny));
    const step = leastSquares(rows, errors.map((value, i) => -value * weights[i]));
    const best = least([1, 0.3, 0.1, 0.01].map(share => stepped(scaled(step, share))), cost);
    if (!best || cost(best) > cost(pose) - 1e-6) break;
    pose = best;
  }
  return pose;
}

/** The root mean square of the points' offsets along their second principal axis. */
function breadth(points) {
  const principalAxis = rows => leadingEigenvector(product(transposed(rows), rows));
  const center = mean(points), offsets = points.map(point => minus(point, center)), first = principalAxis(offsets);
  const rest = offsets.map(offset => minus(offset, scaled(first, dot(offset, first))));
  return norm(apply(rest, principalAxis(rest))) / Math.sqrt(points.length);
}

/** The pose in the scene, and the sightings with their errors in pixels; null until three points fix it. */
function fitted(model, points, frames, limits) {
  const sightings = sightingsOf(points, frames);
  const groups = points.map((_, index) => sightings.filter(each => each.number === index + 1)).filter(each => each.length > 1);
  const corners = groups.map(group => group[0].point);
  if (groups.length < 3 || breadth(sightings.map(each => each.point)) < limits.breadth * model.diameter) return null;
  const pose = refined(alignment(corners, groups.map(triangulated)), sightings, model.center);
  const errors = sightings.map(each => ({ ...each, error: norm(residual(pose, each)) }));
  const worst = least(errors, each => -each.error);
  return worst ? { pose, errors, worst } : null;
}

const isTooFar = ({ error, frame }, limits) => error > limits.farthest * frame.focal;
const describeMark = ({ number, frame, error }) => `point ${number} in frame ${frame.number}, ${error.toFixed(1)} px off`;

/** What the command would refuse, in words. */
function faultsOf(model, points, fit, limits) {
  const faults = [], marked = points.flatMap(({ point, pixels }) => Object.keys(pixels).map(() => point));
  if (points.length < limits.points) faults.push(`It has ${points.length} of the ${limits.points} points that it needs.`);
  if (marked.length > limits.marks) faults.push(`It has over ${limits.marks} marks. Remove some.`);
  points.forEach(({ point, pixels }, index) => {
    if (Object.keys(pixels).length < 2) faults.push(`Point ${index + 1} needs marks in two frames.`);
    if (Math.max(...minus(model.bounds[0], point), ...minus(point, model.bounds[1])) > limits.outside * model.diameter)
      faults.push(`Point ${index + 1} is not on the object. Give metres.`);
  });
  if (!faults.length && breadth(marked) < limits.breadth * model.diameter)
    faults.push("The points lie nearly on one line. Spread them out.");
  if (!fit) return faults;
  const cameras = new Set(fit.errors.map(each => each.frame.position));
  const lines = [...cameras].map(position => unit(minus(position, moved(fit.pose, model.center))));
  if (lines.every(a => lines.every(b => dot(a, b) > Math.cos(limits.degrees * Math.PI / 180))))
    faults.push(`The marked frames are under ${limits.degrees}° apart. Mark one from another side.`);
  if (isTooFar(fit.worst, limits)) faults.push(`No pose fits the marks. Check ${describeMark(fit.worst)}.`);
  return faults;
}
