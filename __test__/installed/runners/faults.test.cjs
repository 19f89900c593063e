// A user's test file for any runner.
const assert = require('node:assert/strict');
const { createClient } = require('seed-redis-native');
const { startDatabase } = require('seed-redis-native/testing');

const test = globalThis.test ?? require('node:test').test;

test('a counter outlasts each kind of fault', async () => {
  const database = await startDatabase();
  try {
    const redis = createClient({
      url: database.url,
      token: database.token,
      baseDelayMs: 0,
      timeoutMs: 500,
    });
    for (const kind of ['429', '503', 'timeout', 'reset', 'lost-reply', 'late']) {
      database.fail(kind);
      await redis.command(['INCR', 'visits']);
    }
    await database.landLateRequests();
    assert.deepEqual([await redis.get('visits'), redis.stats().failures], [6, 6]);
  } finally {
    await database.stop();
  }
});
