// values: 'upstash', against @upstash/redis itself
import assert from 'node:assert/strict';
import { Redis } from '@upstash/redis';
import fc from 'fast-check';
import { configure, createClient } from 'seed-redis-native';
import { status } from '../support/faults.mjs';
import { serverTest } from '../support/harness.mjs';
import { SERVERS } from '../support/profiles.mjs';

const TEXTS = [
  'plain',
  '',
  'OK',
  '7',
  '07',
  '7.0',
  '1e3',
  '-0',
  ' 7',
  '"7"',
  'null',
  'true',
  '[1',
  '12345678901234567890',
  '\ufeff{"a":1}',
  '\ufeff7',
  '\ufeffplain',
];
const anyValue = fc.oneof(fc.constantFrom(...TEXTS), fc.jsonValue());

for (const profile of SERVERS) {
  serverTest(
    `values: 'upstash' stores and reads what the SDK does (${profile})`,
    async ({ redis, gateway }) => {
      const client = createClient({ values: 'upstash' });
      const sdk = Redis.fromEnv({ responseEncoding: false });
      const property = fc.asyncProperty(anyValue, async (value) => {
        await sdk.set('theirs', value);
        gateway.script(status(503));
        await client.set('one', value);
        await client.setMany([{ key: 'many', value }]);
        const [theirs, ...ours] = await redis.run('MGET', 'theirs', 'one', 'many');
        assert.deepEqual(ours, [theirs, theirs]);
        const read = await sdk.get('theirs');
        assert.deepEqual(await client.get('theirs'), read);
        assert.deepEqual(await client.getMany(['theirs', 'none']), [read, null]);
      });
      await fc.assert(property, { seed: 3, numRuns: 50, examples: TEXTS.map((text) => [text]) });
    },
    { profile },
  );
}

serverTest('values is a setting of createClient alone', async () => {
  assert.throws(() => createClient({ values: 'raw' }), /values must be 'json' or 'upstash'/);
  assert.throws(() => configure({ values: 'upstash' }), /unknown option values/);
});
