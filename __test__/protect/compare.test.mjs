// With no fault, a program sees under `register` what it sees alone. Each program of programs/ runs
// both ways against a TLS server, and the output and the data must be equal.
import assert from 'node:assert/strict';
import { createAuthority } from '../../scripts/certificates.mjs';
import { pass } from '../support/faults.mjs';
import { dataKeys, isGuarded, runNode, serverTest } from '../support/harness.mjs';
import { startProxy } from '../support/proxy.mjs';

const authority = createAuthority();
const tls = authority.issue();
const REGISTER = '--import=seed-redis-native/register';

async function contentsOf(redis) {
  const dump = async (key) => [
    key,
    await redis.runExactly(['DUMP', key]),
    (await redis.run('TTL', key)) > 0,
  ];
  return Promise.all((await dataKeys(redis)).map(dump));
}

for (const group of ['fetch', 'https', 'libraries']) {
  const { programs } = await import(`./programs/${group}.mjs`);
  for (const [name, program] of Object.entries(programs)) {
    const { server = pass, profile = 'upstash', hasPrivateCa, usesProxy, logsRetries } = program;
    serverTest(
      `${group}: ${name}`,
      async ({ t, redis, gateway }) => {
        const proxy = usesProxy && (await startProxy(t));
        const env = {
          [hasPrivateCa ? 'PRIVATE_CA' : 'NODE_EXTRA_CA_CERTS']: authority.file,
          ...(proxy && { TEST_PROXY: proxy.urlWith('p%40ss-s3cret') }),
        };
        gateway.otherwise = () => server;
        async function outcomeWith(NODE_OPTIONS) {
          await redis.run('FLUSHALL');
          const args = ['--no-warnings', '__test__/protect/programs/run.mjs', group, name];
          const { stdout, stderr, code } = await runNode(args, { ...env, NODE_OPTIONS });
          const errors = logsRetries ? stderr.replace(/^ +Retry .*\n/gm, '') : stderr;
          const usedProxy = proxy && proxy.targets.splice(0).length > 0;
          return {
            lines: stdout.split('\n'),
            errors,
            code,
            usedProxy,
            data: await contentsOf(redis),
          };
        }

        const alone = await outcomeWith('');
        assert.deepEqual([alone.code, alone.errors, alone.usedProxy], [0, '', usesProxy]);
        assert.ok(alone.lines.length + alone.data.length > 1, 'the program did nothing');
        assert.deepEqual(await outcomeWith(REGISTER), alone);
        assert.equal(gateway.requests.some(isGuarded), program.isGuarded ?? true);
      },
      { profile, tls },
    );
  }
}
