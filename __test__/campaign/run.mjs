// usage: npm run campaign [-- CALLS [SEED]]
import { runCampaign } from './campaign.mjs';

await import('../../scripts/need-redis.mjs');
const [calls = 100_000, seed = 1] = process.argv.slice(2).map(Number);
for (const hedging of [false, true]) {
  const { violations, ...counts } = await runCampaign({ calls, seed, hedging });
  console.log(JSON.stringify({ calls, seed, hedging, ...counts, violations: violations.length }));
  for (const violation of violations.slice(0, 10)) console.log(`  ${violation}`);
  if (violations.length > 0) process.exitCode = 1;
}
