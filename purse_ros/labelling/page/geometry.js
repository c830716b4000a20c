// Vectors are arrays, and a matrix is an array of rows. A pose is {rotation, translation}.
const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
const plus = (a, b) => a.map((value, i) => value + b[i]);
const minus = (a, b) => a.map((value, i) => value - b[i]);
const scaled = (a, factor) => a.map(value => value * factor);
const norm = a => Math.hypot(...a);
const unit = a => scaled(a, 1 / (norm(a) || 1));
const gap = (a, b) => norm(minus(a, b));
const cross = ([a, b, c], [x, y, z]) => [b * z - c * y, c * x - a * z, a * y - b * x];
const mean = vectors => scaled(vectors.reduce(plus), 1 / vectors.length);
const transposed = matrix => matrix[0].map((_, column) => matrix.map(row => row[column]));
const apply = (matrix, vector) => matrix.map(row => dot(row, vector));
const product = (a, b) => transposed(transposed(b).map(column => apply(a, column)));
const moved = (pose, point) => plus(apply(pose.rotation, point), pose.translation);

/** The item with the least cost; undefined if there is none. */
function least(items, cost) {
  let best, lowest = Infinity;
  for (const item of items) {
    const value = cost(item);
    if (value < lowest) [best, lowest] = [item, value];
  }
  return best;
}

function rotationFromQuaternion(wxyz) {
  const [w, x, y, z] = unit(wxyz);
  return [
    [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
    [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
    [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
  ];
}

function rotationFromVector(vector) {
  const half = norm(vector) / 2;
  return rotationFromQuaternion([Math.cos(half), ...scaled(unit(vector), Math.sin(half))]);
}

/** The x with the least |rows x - targets|, by elimination on the normal equations. */
function leastSquares(rows, targets) {
  const columns = transposed(rows);
  const system = columns.map(column => [...apply(columns, column), dot(column, targets)]);
  for (const pivot of system.keys()) {
    const row = scaled(system[pivot], 1 / system[pivot][pivot]);
    system.forEach((other, i) => system[i] = i === pivot ? row : minus(other, scaled(row, other[pivot])));
  }
  return system.map(row => row.at(-1));
}

/** The eigenvector of a symmetric matrix's largest eigenvalue, by squaring it again and again. */
function leadingEigenvector(matrix) {
  const shift = norm(matrix.flat());  // It makes every eigenvalue positive.
  let power = matrix.map((row, i) => row.map((value, j) => value + (i === j ? shift : 0)));
  for (let step = 0; step < 30; step++) {
    const size = norm(power.flat());
    power = product(power, power.map(row => scaled(row, 1 / size ** 2)));
  }
  return unit(least(power, row => -norm(row)) ?? matrix[0]);
}

/** The pose that best takes `points` to `places` (Horn's method, with unit quaternions). */
function alignment(points, places) {
  const [from, to] = [points, places].map(set => set.map(each => minus(each, mean(set))));
  const [[xx, xy, xz], [yx, yy, yz], [zx, zy, zz]] = product(transposed(from), to);
  const rotation = rotationFromQuaternion(leadingEigenvector([
    [xx + yy + zz, yz - zy, zx - xz, xy - yx],
    [yz - zy, xx - yy - zz, xy + yx, zx + xz],
    [zx - xz, xy + yx, yy - xx - zz, yz + zy],
    [xy - yx, zx + xz, yz + zy, zz - xx - yy],
  ]));
  return { rotation, translation: minus(mean(places), apply(rotation, mean(points))) };
}

/** Where a frame would see a point of the scene, if its lens did not distort. */
function idealPixel(frame, [x, y, z]) {
  const [u, v, depth] = frame.projection.map(row => row[0] * x + row[1] * y + row[2] * z + row[3]);
  return [u / Math.max(depth, 1e-3), v / Math.max(depth, 1e-3)];
}

/** From a recorded pixel to an ideal one. A lens is a grid of ideal pixels, so no lens model is needed here. */
function undistorted({ step, grid }, [u, v]) {
  const cell = (value, count) => Math.max(0, Math.min(count - 2, Math.floor(value / step)));
  const column = cell(u, grid[0].length), row = cell(v, grid.length), s = u / step - column, t = v / step - row;
  const along = (line, axis) => (1 - s) * line[column][axis] + s * line[column + 1][axis];
  return [0, 1].map(axis => (1 - t) * along(grid[row], axis) + t * along(grid[row + 1], axis));
}

/** The inverse, by Newton's method. */
function distorted(lens, ideal) {
  let [u, v] = ideal;
  for (let step = 0; step < 12; step++) {
    const here = undistorted(lens, [u, v]), x = ideal[0] - here[0], y = ideal[1] - here[1];
    if (Math.hypot(x, y) < 0.01) break;
    const [a, c] = minus(undistorted(lens, [u + 1, v]), here), [b, d] = minus(undistorted(lens, [u, v + 1]), here);
    u += (d * x - b * y) / (a * d - b * c);
    v += (a * y - c * x) / (a * d - b * c);
  }
  return [u, v];
}

/** The recorded pixel of an object's point, where the object has this pose in the scene. */
const seenAt = (frame, pose, point) => distorted(frame.lens, idealPixel(frame, moved(pose, point)));
