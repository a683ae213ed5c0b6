// Several runs as one line: their mean, with their range as its band.

const MOST_MEAN_POINTS = 800;

// A thinned curve keeps its extremes, and their mean over runs would ripple. So each stretch's own mean stands at its middle.
function evenCurve(part, axis) {
  const { x, value, mean, count } = along(part, axis);
  if (part.kept === part.total) return { x, value };
  const middles = x.map((end, row) => (count[row] > 1 && row ? end - ((end - x[row - 1]) * (count[row] - 1)) / (2 * count[row]) : end));
  const means = mean.map((one, row) => (Number.isFinite(value[row]) ? one : NaN));
  return { x: Float64Array.from([...middles, x.at(-1)]), value: Float64Array.from([...means, value.at(-1)]) };
}

// One run's attempts as one curve. Where a later attempt did steps again, it replaces the earlier one.
function stitchedCurve(attempts, axis) {
  const curves = attempts.map((part) => evenCurve(part, axis));
  let begins = Infinity;
  const pieces = curves.toReversed().map(({ x, value }) => {
    const kept = firstAtLeast(x, begins);
    begins = Math.min(begins, x[0]);
    return { x: x.subarray(0, kept), value: value.subarray(0, kept) };
  }).reverse();
  return pieces.length === 1 ? pieces[0] : { x: pieces.flatMap(({ x }) => [...x]), value: pieces.flatMap(({ value }) => [...value]) };
}

// Every x at which some run has a value or, of very many, a sample with both ends.
function sharedPlaces(curves) {
  const seen = new Set();
  for (const { x } of curves) for (const at of x) seen.add(at);
  const all = Float64Array.from(seen).sort();
  if (all.length <= MOST_MEAN_POINTS) return all;
  return Float64Array.from({ length: MOST_MEAN_POINTS }, (_, n) => all[Math.round((n * (all.length - 1)) / (MOST_MEAN_POINTS - 1))]);
}

// `runs` has a list of parts for each run. A run counts from its first value to its last, and is interpolated between them.
function meanPart(runs, axis) {
  const curves = runs.map((attempts) => stitchedCurve(attempts, axis));
  const places = sharedPlaces(curves);
  const [sum, count, low, high] = [0, 0, Infinity, -Infinity].map((start) => new Float64Array(places.length).fill(start));
  let isInterpolated = false;
  for (const { x, value } of curves) {
    const [first, after] = rowsWithin(places, x[0], x.at(-1));
    for (let row = first, next = 0; row < after; row++) {
      while (x[next] < places[row]) next++;
      const isLogged = x[next] === places[row];
      const share = (places[row] - x[next - 1]) / (x[next] - x[next - 1]);
      const y = isLogged ? value[next] : value[next - 1] + share * (value[next] - value[next - 1]);
      if (!Number.isFinite(y)) continue;
      isInterpolated ||= !isLogged;
      sum[row] += y;
      count[row]++;
      low[row] = Math.min(low[row], y);
      high[row] = Math.max(high[row], y);
    }
  }
  const parts = runs.flat();
  const value = sum.map((total, row) => (low[row] === high[row] ? low[row] : total / count[row]));
  const edge = (column) => column.map((end, row) => (count[row] ? end : NaN));
  return {
    attempt: "", training: null, kept: places.length, total: places.length, nans: 0, infinities: 0, narrow: parts[0].narrow,
    columns: { [axis]: places, value, low: edge(low), high: edge(high), runs: count },
    mean: { isInterpolated, isThinned: parts.some((part) => part.kept < part.total), isPartial: count.some((n) => n < runs.length) },
  };
}

// A line with `pooled`, a list of [run, training], is the mean of those runs.
function partsOfLine(line, parts, axis) {
  if (!line.pooled) return parts.filter((part) => part.member === (line.member ?? -1));
  const trainings = new Map(line.pooled);
  const runs = new Map(line.pooled.map(([run]) => [run, []]));
  for (const part of parts) if (part.kept && trainings.get(part.member) === part.training) runs.get(part.member).push(part);
  const filled = [...runs.values()].filter((attempts) => attempts.length);
  return filled.length ? [meanPart(filled, axis)] : [];
}

function meanNotes(parts) {
  const means = parts.flatMap((part) => part.mean ?? []);
  const any = (name) => means.some((mean) => mean[name]);
  return [
    means.length && "A group's line is the mean of its runs, and its band their range.",
    any("isPartial") && "Where a run has no values, as after its end, the mean is of the others.",
    any("isThinned") ? "Both come from thinned curves, with spikes evened out." : any("isInterpolated") && "Runs are interpolated between their own points.",
  ];
}
