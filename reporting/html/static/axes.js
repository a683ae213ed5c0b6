// Ranges and ticks that land on round numbers of the unit shown.

const AXES = {
  step: { label: "step", whole: true },
  epoch: { label: "epoch", whole: true },
  sample: { label: "sample", whole: true },
  time: { label: "elapsed time", unit: "s" },
  clock: { label: "time since start", unit: "s" },
};

function padded([low, high], share, log = false) {
  if (!(low <= high)) return log ? [1, 10] : [0, 1];
  if (log) {
    const factor = high / low > 1 + 1e-9 ? 10 ** (share * (Math.log10(high) - Math.log10(low))) : 2;
    return [Math.max(low / factor, 1e-307), Math.min(high * factor, 1e307)];
  }
  [low, high] = [Math.max(low, -1e306), Math.min(high, 1e306)];
  const flat = high - low <= 1e-14 * Math.abs(high);
  const margin = flat ? Math.abs(high) * 0.1 || 1 : (high - low) * share;
  return [low - margin, high + margin];
}

function linearTicks(low, high, most, whole) {
  const rough = (high - low) / most;
  const power = 10 ** Math.floor(Math.log10(rough));
  let gap = power * [1, 2, 5, 10, 20].find((multiple) => multiple * power >= 0.8 * rough);
  if (whole && high - low >= 1) gap = Math.max(1, gap);
  const ticks = [];
  for (let n = Math.ceil(low / gap); n * gap <= high && ticks.length < 50; n++) ticks.push(n * gap);
  return ticks;
}

function logTicks(low, high, most) {
  const [first, last] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
  const stride = Math.ceil((last - first) / (most + 1));
  const ticks = [];
  for (let power = Math.floor(first / stride) * stride; power <= last; power += stride) {
    for (const multiple of high / low < 300 ? [1, 2, 5] : [1]) ticks.push(Number(`${multiple}e${power}`));
  }
  const inside = ticks.filter((tick) => tick >= low && tick <= high);
  return inside.length > 1 ? inside : linearTicks(low, high, most);
}

function tickLabel(value, ticks) {
  const size = Math.abs(value);
  const round = ticks.every((tick) => tick % 1e5 === 0);
  if (round && size >= 1e6 && size < 1e12) {
    return size < 1e9 ? `${formatNumber(value / 1e6, 6)}M` : `${formatNumber(value / 1e9, 6)}G`;
  }
  return formatNumber(value, 12);
}

// { ticks, label(tick), unit } for one axis.
function scaleFor([low, high], most, { unit = "", whole = false, log = false }) {
  const [factor, name] = displayUnit(unit, Math.max(Math.abs(low), Math.abs(high)));
  const ticks = log ? logTicks(low / factor, high / factor, most) : linearTicks(low / factor, high / factor, most, whole);
  return { ticks: ticks.map((tick) => tick * factor), label: (tick) => tickLabel(tick / factor, ticks), unit: name };
}
