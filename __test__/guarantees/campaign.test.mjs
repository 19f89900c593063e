import assert from 'node:assert/strict';
import { test } from 'node:test';
import { redisCommand, writeExtraKey } from 'seed-redis-native';
import { runCampaign } from '../support/campaign.mjs';

const CALLS = 2000;

for (const hedging of [false, true]) {
  test(`the campaign finds no violation (hedging: ${hedging})`, async () => {
    const { violations, resolved, rejected, faults } = await runCampaign({
      calls: CALLS,
      seed: 1,
      hedging,
    });
    assert.deepEqual(violations, []);
    assert.equal(resolved + rejected, CALLS);
    assert.ok(faults > CALLS / 10 && resolved > CALLS / 2, JSON.stringify({ faults, resolved }));
  });
}

for (const [rule, violation, sabotage] of [
  // Under another name the gateway is another database, with an order of its own.
  [
    'the key order',
    /out of order/,
    ({ port, token }) => ({
      writeExtraKey: (key, data, ttl) =>
        writeExtraKey(key, data, ttl, null, { url: `http://localhost:${port}`, token }),
    }),
  ],
  [
    'the safe-to-repeat rule',
    /ran twice/,
    () => ({
      redisCommand: (url, token, command) =>
        redisCommand(url, token, command, { idempotent: true }),
    }),
  ],
]) {
  test(`the campaign fails without ${rule}`, async () => {
    const { violations } = await runCampaign({ calls: CALLS, seed: 1, hedging: false, sabotage });
    assert.match(violations.join(), violation);
  });
}

const JOINED = { calls: CALLS, seed: 1, hedging: true, autoPipeline: true };

test('the campaign finds no violation with joining', async () => {
  const { violations, resolved } = await runCampaign(JOINED);
  assert.deepEqual(violations, []);
  assert.ok(resolved > CALLS / 2);
});

test('late requests cause violations, but none with exactlyOnce', async () => {
  const guarded = await runCampaign({ ...JOINED, late: true, exactlyOnce: true });
  assert.deepEqual(guarded.violations, []);
  assert.ok(guarded.resolved > 0.8 * CALLS);
  assert.match((await runCampaign({ ...JOINED, late: true })).violations.join(), /out of order/);
});
