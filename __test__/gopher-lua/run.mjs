// Runs the tests that send scripts, and some seeds of the simulation, on gopher-lua.
// usage: run.mjs [TEST_FILE…]
import { readdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { root, run } from '../../scripts/run.mjs';
import { build, canBuild, PACKAGES, SETTINGS } from './build.mjs';

/** These tests are about HTTP, the package's files or the local database, and not about scripts. */
const WITHOUT_SCRIPTS = /^(transport|testing|package\/(?!recipes|docs|examples))/;

const chosen = process.argv.slice(2);
const withScripts = readdirSync(join(root, '__test__'), { recursive: true })
  .filter((file) => /^[^/]+\/[^/]+\.test\.mjs$/.test(file) && !WITHOUT_SCRIPTS.test(file))
  .map((file) => join('__test__', file));

if (!canBuild()) {
  console.log(`Skipped the tests on gopher-lua, which need Debian's packages ${PACKAGES}.`);
} else {
  for (const setting of SETTINGS) {
    console.log(`On gopher-lua, with acl_check_cmd and setresp ${setting}:`);
    const PATH = build(setting) + delimiter + process.env.PATH;
    const env = { ...process.env, PATH, GOPHER_LUA: setting, SIM_SEEDS: '0..10' };
    delete env.OTHER_REDIS_SERVERS;
    const files = chosen.length > 0 ? chosen : withScripts;
    run(process.execPath, ['--test', '--test-concurrency=3', ...files], { env });
    if (chosen.length === 0) run('cargo', ['test', '--quiet', 'no_seed_breaks'], { env });
  }
  if (chosen.length === 0) {
    console.log("Copies between gopher-lua's server and the others:");
    const servers = [process.env.OTHER_REDIS_SERVERS, join(build(SETTINGS[0]), 'redis-server')];
    const env = { ...process.env, OTHER_REDIS_SERVERS: servers.filter(Boolean).join(delimiter) };
    const args = [
      '--test',
      '--test-name-pattern=gopher-lua',
      '__test__/backup/any-server.test.mjs',
    ];
    run(process.execPath, args, { env });
  }
}
