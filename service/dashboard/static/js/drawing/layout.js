// Places for a graph's nodes, after Zheng, Pawar and Goodman, "Graph Drawing by Stochastic Gradient Descent".

const ROUNDS = 30;
const LAST_STEP = 0.05;

/** `[x, y]` for each node, about as far from every other as their path is long. The same graph gives the same places. */
export function layout(n, edges) {
  const hops = pathLengths(n, edges);
  const longest = hops.reduce((most, length) => Math.max(most, length), 1);
  const random = seeded();
  const points = Array.from({ length: n }, () => [random(), random()]);
  for (let round = 0; round < ROUNDS; round++) {
    const step = longest ** 2 * (LAST_STEP / longest ** 2) ** (round / (ROUNDS - 1));
    for (let draw = 0; draw < Math.min(2 * n * n, 100_000); draw++) {
      const [u, v] = [Math.floor(n * random()), Math.floor(n * random())];
      // Nodes with no path between them keep a moderate distance.
      if (u !== v) relax(points[u], points[v], hops[u * n + v] || longest / 2 + 1, step);
    }
  }
  return levelled(points);
}

function relax(one, other, ideal, step) {
  const [dx, dy] = [one[0] - other[0], one[1] - other[1]];
  const distance = Math.sqrt(dx * dx + dy * dy) || 1;
  const share = (Math.min(step / ideal ** 2, 1) * (distance - ideal)) / (2 * distance);
  one[0] -= share * dx;
  one[1] -= share * dy;
  other[0] += share * dx;
  other[1] += share * dy;
}

/** The number of edges between each two nodes, (n · n), and 0 where there is no path. */
function pathLengths(n, edges) {
  const neighbours = Array.from({ length: n }, () => new Set());
  for (const [u, v] of edges) {
    neighbours[u].add(v);
    neighbours[v].add(u);
  }
  const hops = new Uint16Array(n * n);
  for (let source = 0; source < n; source++) {
    const row = hops.subarray(source * n, (source + 1) * n);
    const queue = [source];
    for (const node of queue) {
      for (const next of neighbours[node]) {
        if (next === source || row[next]) continue;
        row[next] = row[node] + 1;
        queue.push(next);
      }
    }
  }
  return hops;
}

/** Turn the points so that their longest axis lies flat. */
function levelled(points) {
  const mean = (term) => points.reduce((sum, [x, y]) => sum + term(x, y), 0) / points.length;
  const [cx, cy] = [mean((x) => x), mean((_, y) => y)];
  const angle = Math.atan2(2 * mean((x, y) => (x - cx) * (y - cy)), mean((x, y) => (x - cx) ** 2 - (y - cy) ** 2)) / 2;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  return points.map(([x, y]) => [x * cos + y * sin, y * cos - x * sin]);
}

/** Lehmer's generator, since `Math.random` takes no seed. */
function seeded() {
  let state = 1;
  return () => (state = (state * 48271) % 2147483647) / 2147483647;
}
