// One contestant does one workload, and prints its figures.
// usage: trial.mjs WORKLOAD CONTESTANT
import { valueOf } from './values.mjs';
import { workloads } from './workloads.mjs';

const [name, contestant] = process.argv.slice(2);
const { bytes, keys, run } = workloads[/** @type {keyof typeof workloads} */ (name)];
/** @type {import('./workloads.mjs').Connect} */
const connect = async (tuning = {}) =>
  (await import(`./contestants/${contestant}.mjs`)).connect(tuning);

console.log(JSON.stringify(await run(connect, valueOf(bytes), keys(), contestant)));
// An idle keep-alive connection would hold some contestants for seconds.
process.exit();
