// Importing or running this makes sure that `redis-server` is on PATH, or says how to get it.
// usage: need-redis.mjs [--unless-credentials]
import { spawnSync } from 'node:child_process';

const INSTALLERS = {
  'apt-get': 'apt-get update -qq && apt-get install -y -qq redis-server',
  apk: 'apk add --quiet redis',
  brew: 'brew install redis',
};

/** @param {string} program */
const isOnPath = (program) => !spawnSync(program, ['--version']).error;

const hasDatabase =
  process.argv.includes('--unless-credentials') && process.env.UPSTASH_REDIS_REST_URL;
if (!hasDatabase && !isOnPath('redis-server')) {
  const [manager, install] = Object.entries(INSTALLERS).find(([name]) => isOnPath(name)) ?? [];
  if (install && (manager === 'brew' || process.getuid?.() === 0)) {
    spawnSync(install, { shell: true, stdio: 'inherit' });
  }
  if (!isOnPath('redis-server')) {
    const how = install
      ? `run, with the rights to install: ${install}`
      : 'install Redis 7 or later';
    console.error(`redis-server is not on PATH; ${how}`);
    process.exit(1);
  }
}
