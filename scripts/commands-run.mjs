/**
 * How many commands Redis has run since its statistics were reset, but for those that Upstash does not bill.
 * @param {import('../lib/testing/connection.js').Redis} redis
 */
export async function commandsRun(redis) {
  const statistics = String(await redis.runExactly(['INFO', 'commandstats']));
  return [...statistics.matchAll(/cmdstat_(\w+).*?:calls=(\d+)/g)]
    .filter(([, name]) => !['command', 'config', 'info', 'multi', 'exec'].includes(name))
    .reduce((sum, [, , calls]) => sum + Number(calls), 0);
}
