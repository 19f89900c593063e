// Writes a key over HTTPS with an installed package, from an ES module and from CommonJS.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { createAuthority } from '../__test__/support/certificates.mjs';
import { environmentFor, startGateway } from '../__test__/support/gateway.mjs';
import { startRedis } from '../__test__/support/redis.mjs';
import './need-redis.mjs';

const IMPORTS = {
  module: "import { writeExtraKey } from 'seed-redis-native';",
  commonjs: "const { writeExtraKey } = require('seed-redis-native');",
};

/**
 * @param {string} node
 * @param {string} project the folder that has the package in its node_modules
 */
export async function tryInstalled(node, project) {
  const authority = createAuthority();
  const redis = await startRedis();
  const gateway = await startGateway(redis, { tls: authority.issue() });
  const env = { ...process.env, ...environmentFor(gateway), NODE_EXTRA_CA_CERTS: authority.file };
  try {
    for (const [type, line] of Object.entries(IMPORTS)) {
      const args = [`--input-type=${type}`, '--eval', `${line} writeExtraKey('${type}', [1], 60);`];
      await promisify(execFile)(node, args, { cwd: project, env });
      assert.equal(await redis.run('GET', type), '[1]');
      console.log(`${type}: wrote a key over HTTPS`);
    }
  } finally {
    gateway.stop();
    redis.stop();
  }
}
