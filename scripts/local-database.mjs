// A throwaway Redis behind an Upstash-style gateway, for trying the examples. Ctrl-C ends it.
import { environmentFor, startGateway } from '../__test__/support/gateway.mjs';
import { startRedis } from '../__test__/support/redis.mjs';
import './need-redis.mjs';

const gateway = await startGateway(await startRedis(), { profile: 'upstash', record: false });
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit());
console.log('# A local database is running until Ctrl-C. In another terminal:');
for (const [name, value] of Object.entries(environmentFor(gateway)))
  console.log(`export ${name}=${value}`);
