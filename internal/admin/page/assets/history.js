// Workers keep only counters. Throughput over time is worked out here, from the moment the page was opened.

const kept = 15 * 60_000;

// Polls arrive in bursts, and another worker's counters move every 10 s, so a rate spans about that long.
const smoothing = 9_500;

// Series is a list of [time, value].
export class Series {
  points = [];

  add(time, value) {
    this.points.push([time, value]);
    while (this.points[0][0] < time - kept) this.points.shift();
  }
}

// Meter turns one stream's counter into rates.
export class Meter extends Series {
  #readings = [];
  #owner;

  // measure returns undefined until there are two readings from the same owner.
  measure(stream, now) {
    const at = Date.parse(stream.reported_at);
    const last = this.#readings.at(-1);
    if (stream.worker_id !== this.#owner || stream.published < last?.total) this.#readings = [];
    this.#owner = stream.worker_id;
    if (stream.state !== "RUNNING") {
      this.#readings = [];
      this.add(now, 0);
      return 0;
    }
    const readings = this.#readings;
    if (!readings.length || at > last.at) readings.push({ at, total: stream.published });
    while (readings.length > 2 && readings[1].at <= at - smoothing) readings.shift();
    if (readings.length < 2) return undefined;
    const [from, to] = [readings[0], readings.at(-1)];
    const rate = ((to.total - from.total) * 1000) / (to.at - from.at);
    this.add(now, rate);
    return rate;
  }
}
