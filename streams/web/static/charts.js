// Charts, drawn by uPlot.

import { clock, day, duration, el, empty, fill, moment, short, whole, zone } from "./page.js";

const PALETTE = ["#3d7bf0", "#e8862a", "#1fa57a", "#a562d9", "#e0527c", "#1aa8c4", "#a3952a", "#7b8798"];
const themed = (name) => () => getComputedStyle(document.body).getPropertyValue(name);

function axis(more) {
  const line = { stroke: themed("--line"), width: 1 };
  return { stroke: themed("--quiet"), font: "11px system-ui, sans-serif", grid: line, ticks: { show: false }, gap: 4, ...more };
}

const DAY = 86400;

// Hours have their date beneath them where it changes, and the first label names the zone.
function timeLabels(_, ticks, __, ___, step) {
  const times = ticks.map((tick) => tick * 1000);
  return times.map((time, at) => {
    const [above, date] = step >= DAY ? [day(time), ""] : [clock(time, step < 60), day(time)];
    return `${above}\n${at ? (date === day(times[at - 1]) ? "" : date) : `${date} ${zone(time)}`.trim()}`;
  });
}

class Chart {
  constructor(parent, height) {
    this.key = el("div", { className: "key" });
    this.cover = empty("Loading…");
    this.area = el("div", {});
    this.area.style.height = `${height}px`;
    this.size = () => ({ width: parent.clientWidth, height });
    parent.classList.add("chart");
    parent.append(this.area, this.key, this.cover);
    new ResizeObserver(() => this.plot?.setSize(this.size())).observe(parent);
  }

  // Hides the plot behind these words, or with none shows it.
  coverWith(words) {
    this.cover.hidden = !words;
    fill(this.cover, words || "");
    this.key.hidden = Boolean(words);
  }

  // A plot's series are fixed, so it is made anew when `shape` changes.
  show(shape, data, options) {
    if (shape === this.shape) return this.plot.setData(data);
    this.plot?.destroy();
    this.shape = shape;
    this.plot = new uPlot({ ...this.size(), legend: { show: false }, padding: [8, 24, 0, 0], ...options }, data, this.area);
  }

  label(entries, ...more) {
    const entry = ([colour, name, value]) => {
      const swatch = el("i", {});
      swatch.style.background = colour;
      return el("span", {}, swatch, `${name} `, el("b", {}, value));
    };
    fill(this.key, ...entries.map(entry), ...more);
  }
}

export class TimeChart extends Chart {
  // A line is {name, values}, with `lows` and `highs` if it has a band, and the `overall` value for the key,
  // of which `covers` says what it covers. The upright axis reaches `least` at least.
  draw(span, times, lines, { format, least = 0, covers, whenEmpty }) {
    Object.assign(this, { span, times, lines, format, least, covers });
    this.coverWith(!lines.some((line) => line.values.some((value) => value != null)) && whenEmpty);
    const banded = lines.filter((line) => line.lows);
    const data = [times, ...lines.map((line) => line.values), ...banded.flatMap((line) => [line.highs, line.lows])];
    const colour = (line) => PALETTE[this.lines.indexOf(line) % PALETTE.length];
    // These get a dot, since a line would not show them.
    const alone = (plot, series) => {
      const values = plot.data[series];
      return [...values.keys()].filter((at) => values[at] != null && (values.length < 5 || (values[at - 1] ?? values[at + 1]) == null));
    };
    const describe = (plot) => {
      const at = plot.cursor.idx;
      const value = (line) => this.format(at == null ? line.overall : line.values[at]);
      const when = el("span", {}, at == null ? this.covers : moment(this.times[at] * 1000));
      this.label(this.lines.map((line) => [colour(line), line.name, value(line)]), when);
    };
    this.show([span.seconds, ...lines.map((line) => line.name)].join(), data, {
      series: [
        {},
        ...lines.map((line) => ({ stroke: colour(line), width: 1.75, points: { show: false, filter: alone, size: 6, fill: colour(line) } })),
        ...banded.flatMap(() => [0, 1].map(() => ({ width: 0, stroke: "transparent", points: { show: false } }))),
      ],
      bands: banded.map((line, at) => ({
        series: [1, 2].map((offset) => lines.length + 2 * at + offset),
        fill: `${colour(line)}26`,
      })),
      scales: {
        // A young installation's figures would be lost at the edge of a whole span.
        x: { range: () => [Math.min(this.times[0] ?? Infinity, this.span.until - this.span.seconds / 10), this.span.until] },
        y: { range: (_, low, high) => [Math.min(0, low * 1.1), Math.max(high * 1.1, this.least) || 1] },
      },
      axes: [
        axis({ values: timeLabels, size: 36, space: 64, grid: { show: false }, ...(span.seconds > DAY && { space: 50, incrs: [1, 2, 3, 5, 7, 10].map((days) => days * DAY) }) }),
        axis({ values: (_, ticks) => ticks.map((tick) => this.format(tick)), size: 50, space: 34 }),
      ],
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      hooks: { setCursor: [describe], draw: [describe] },
    });
  }
}

export class DelayChart extends Chart {
  // The axis is log₂ of the delay, so that the bins are equally wide.
  draw({ bins, clicks, late }, window) {
    this.coverWith(!clicks && "No clicks on closed windows in this span.");
    const edge = Math.log2(window);
    const middles = bins.map((bin) => Math.log2(bin.from * bin.to) / 2);
    const side = (isLate) => bins.map((bin, at) => (middles[at] >= edge === isLate ? bin.clicks : null));
    const bars = (fill) => ({ fill, width: 0, points: { show: false }, paths: drawBars });
    const ticks = [0.25, 1, 5, 30, 120, 600, 3600, 21600, 86400, 604800].map(Math.log2);
    this.show(window, [middles, side(false), side(true)], {
      series: [{}, bars(PALETTE[0]), bars(PALETTE[1])],
      scales: {
        x: { time: false, range: (_, low, high) => [Math.min(low ?? edge, edge - 3) - 0.5, Math.max(high ?? edge, edge + 2) + 0.5] },
        y: { range: (_, __, high) => [0, Math.max(high * 1.2, 4)] },
      },
      axes: [
        axis({
          splits: (_, __, low, high) => ticks.filter((tick) => low <= tick && tick <= high),
          values: (_, found) => found.map((tick) => duration(Math.round(2 ** tick * 100) / 100)),
          size: 26,
          grid: { show: false },
        }),
        axis({ values: (_, found) => found.map(short), size: 44, space: 34 }),
      ],
      cursor: { show: false },
      hooks: { draw: [(plot) => markWindow(plot, window)] },
    });
    this.label([[PALETTE[0], "within the window", whole(clicks - late)], [PALETTE[1], "late", whole(late)]]);
  }
}

function drawBars(plot, series) {
  const path = new Path2D();
  plot.data[series].forEach((count, at) => {
    if (!count) return;
    const [left, right] = [-0.22, 0.22].map((half) => plot.valToPos(plot.data[0][at] + half, "x", true));
    const [top, bottom] = [count, 0].map((value) => plot.valToPos(value, "y", true));
    path.rect(left, top, right - left, bottom - top);
  });
  return { fill: path };
}

function markWindow(plot, window) {
  const { ctx, bbox } = plot;
  const x = plot.valToPos(Math.log2(window), "x", true);
  ctx.save();
  ctx.fillStyle = themed("--ink")();
  ctx.fillRect(x, bbox.top, devicePixelRatio, bbox.height);
  Object.assign(ctx, { textAlign: "right", textBaseline: "top", font: `${11 * devicePixelRatio}px system-ui, sans-serif` });
  ctx.fillText(`window ${duration(window)}`, x - 5 * devicePixelRatio, bbox.top);
  ctx.restore();
}
