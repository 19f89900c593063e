// usage: npm run campaign [-- --calls 100000 --seed 1 --lanes 32 --only NAME_REGEX]
import { parseArgs } from 'node:util';
import { runCampaign } from './campaign.mjs';

const ALL = { hedging: true, autoPipeline: true, late: true };
const RUNS = {
  defaults: {},
  hedging: { hedging: true },
  joining: { hedging: true, autoPipeline: true },
  exactlyOnce: { ...ALL, exactlyOnce: true },
  // This one shows that the campaign can see what `exactlyOnce` prevents.
  unguarded: { ...ALL, mustFail: true },
};

await import('../../scripts/need-redis.mjs');
const option = (value) => ({ type: 'string', default: value });
const { values: flags } = parseArgs({
  options: { calls: option('100000'), seed: option('1'), lanes: option('32'), only: option('') },
});
const size = { calls: Number(flags.calls), seed: Number(flags.seed), lanes: Number(flags.lanes) };
for (const [name, { mustFail = false, ...settings }] of Object.entries(RUNS)) {
  if (!new RegExp(flags.only).test(name)) continue;
  const { violations, ...counts } = await runCampaign({ ...size, ...settings });
  console.log(JSON.stringify({ name, ...size, ...counts, violations: violations.length }));
  for (const violation of violations.slice(0, 5)) console.log(`  ${violation}`);
  if (violations.length > 0 !== mustFail) process.exitCode = 1;
}
