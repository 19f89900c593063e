// Builds this folder's stand-in for redis-server, against Debian's packages and with no download.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { read, root, run } from '../../scripts/run.mjs';

const GOPATH = '/usr/share/gocode';

export const PACKAGES = 'golang-go golang-github-yuin-gopher-lua-dev';
/** What Lua does about `redis.acl_check_cmd` and `redis.setresp`, which Upstash's docs do not name. */
export const SETTINGS = ['missing', 'raising'];

export const canBuild = () =>
  existsSync(join(GOPATH, 'src/github.com/yuin/gopher-lua')) && !spawnSync('go', ['version']).error;

/** Gives the folder that holds the program. */
export function build(setting) {
  const folder = join(root, 'target/gopher-lua', setting);
  const real = read('sh', ['-c', 'command -v redis-server']).trim();
  const variables = `-X 'main.redisServer=${real}' -X main.undocumented=${setting}`;
  run('go', ['build', '-ldflags', variables, '-o', join(folder, 'redis-server')], {
    cwd: join(root, '__test__/gopher-lua'),
    env: { ...process.env, GOPATH, GO111MODULE: 'off', GOCACHE: join(root, 'target/go-cache') },
  });
  return folder;
}
