// run and serve
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from 'seed-redis-native';
import { delay, gate, stall, status } from '../support/faults.mjs';
import { serverTest, startCli } from '../support/harness.mjs';

const LOCK = 'seed-lock:job';
const underLock = (options, ...command) =>
  startCli(['run', '--lock', 'job', ...options, '--', ...command]);

/** The script has started once it prints. Its result waits for every process that holds its output. */
async function started(options, script) {
  const running = underLock(options, 'sh', '-c', script);
  await once(running.child.stdout, 'data');
  return running;
}

serverTest(
  'the streams, the arguments and the status are passed on',
  async ({ redis, gateway }) => {
    gateway.script(status(503));
    const { child, result } = underLock(
      [],
      'sh',
      '-c',
      'cat; printf "[%s]" "$@" >&2; exit 3',
      'sh',
      '$HOME; *',
      '',
      '--help',
    );
    child.stdin.end('input');
    const { stdout, stderr, code } = await result;
    assert.deepEqual(
      [stdout, stderr, code, await redis.run('EXISTS', LOCK)],
      ['input', '[$HOME; *][][--help]', 3, 0],
    );
  },
);

serverTest('a command that is killed or cannot start is no success', async ({ redis }) => {
  const commands = [['sh', '-c', 'kill -9 $$'], ['no-such-program'], ['./package.json']];
  const codes = [];
  for (const command of commands) codes.push((await underLock([], ...command).result).code);
  assert.deepEqual([codes, await redis.run('EXISTS', LOCK)], [[137, 127, 126], 0]);
});

serverTest(
  'a signal reaches the command, which keeps the lock until it has ended',
  async ({ redis }) => {
    const { child, result } = await started(
      [],
      'trap "echo stopping; read line; exit 5" TERM; sleep 50 & echo; wait',
    );
    child.kill('SIGTERM');
    await once(child.stdout, 'data');
    assert.equal(await redis.run('EXISTS', LOCK), 1);
    child.stdin.end('\n');
    assert.deepEqual([(await result).code, await redis.run('EXISTS', LOCK)], [5, 0]);
  },
);

serverTest(
  'a second run exits with 75, or waits, or is interrupted',
  async ({ redis, gateway }) => {
    await redis.run('SET', LOCK, 'other');
    const refused = await underLock([], 'echo', 'ran').result;
    assert.deepEqual(
      [refused.code, refused.stdout, refused.stderr],
      [75, '', 'seed-redis-native: another run holds the lock job: other\n'],
    );
    for (const [end, expected] of [
      // Linux does not let the first process die of its own signal.
      [(child) => child.kill('SIGINT'), [process.env.RUN_AS_FIRST_PROCESS ? 130 : null, '']],
      [() => redis.run('DEL', LOCK), [0, 'ran\n']],
    ]) {
      const [before, { child, result }] = [
        gateway.requests.length,
        underLock(['--wait', '50', '--min-hold', '900'], 'echo', 'ran'),
      ];
      while (gateway.requests.length < before + 2) await sleep(10);
      await end(child);
      assert.deepEqual([(await result).code, (await result).stdout], expected);
    }
    assert.ok((await redis.run('TTL', LOCK)) > 800);
  },
);

serverTest(
  'a lost lock ends the command with all that it started, and fails',
  async ({ redis }) => {
    const { result } = await started(
      ['--ttl', '1', '--prefix', 'app:'],
      '(trap "" TERM; sleep 50; echo survived) & trap "exit 0" TERM; echo; wait',
    );
    await redis.run('SET', `app:${LOCK}`, 'other');
    const { code, stdout, stderr } = await result;
    assert.match(stderr, /the lock job was lost while the command ran\n$/);
    assert.deepEqual([code, stdout, await redis.run('GET', `app:${LOCK}`)], [1, '\n', 'other']);
  },
);

serverTest("after a signal, the lock is kept for a shell's job too", async ({ redis }) => {
  const job = `process.on('SIGTERM', () => setTimeout(() => console.log('stopping'), 300));
    process.stdin.on('data', () => process.exit()); console.log();`;
  const { child, result } = underLock(
    [],
    'sh',
    '-c',
    'exec 3<&0; "$0" -e "$1" <&3 & wait',
    process.execPath,
    job,
  );
  await once(child.stdout, 'data');
  child.kill('SIGTERM');
  await once(child.stdout, 'data');
  assert.equal(await redis.run('EXISTS', LOCK), 1);
  child.stdin.end('\n');
  assert.deepEqual([(await result).code, await redis.run('EXISTS', LOCK)], [143, 0]);
});

serverTest('a signal while the lock is being taken leaves no lock', async ({ redis, gateway }) => {
  const unanswered = gate(stall);
  gateway.script(async (exchange) => (await exchange.run(), unanswered(exchange)), delay(100));
  const { child, result } = underLock([], 'echo', 'ran');
  await unanswered.arrived;
  child.kill('SIGTERM');
  assert.deepEqual([(await result).code, await redis.run('EXISTS', LOCK)], [143, 0]);
});

serverTest('the command does not outlive a run that is killed', async () => {
  const { child, result } = await started([], 'sleep 0.2; echo; sleep 50; echo survived');
  child.kill('SIGKILL');
  assert.equal((await result).stdout, '\n');
});

serverTest(
  '--timeout ends every process of the session, frees the lock, and gives 124',
  async ({ redis }) => {
    const limited = (seconds, ...command) => underLock(['--timeout', seconds], ...command).result;
    const { code, stdout, stderr } = await limited(
      '0.5',
      'sh',
      '-c',
      'timeout 50 sh -c "sleep 50"; echo on',
    );
    assert.deepEqual([code, stdout, await redis.run('EXISTS', LOCK)], [124, '', 0]);
    assert.match(stderr, /the job job timed out after 0\.5 s\n$/);
    const [{ state, failure }] = await createClient().status();
    assert.deepEqual([state, failure], ['failed', 'timeout']);
    assert.equal((await limited('50', 'true')).code, 0);
    for (const seconds of ['0', '9999999']) assert.equal((await limited(seconds, 'true')).code, 2);
  },
);

serverTest(
  'a step in a process group of its own does not outlive a run that is killed',
  async () => {
    const script = 'timeout 50 sh -c "sleep 0.3; echo; sleep 40; echo on"; echo on';
    const { child, result } = await started([], script);
    child.kill('SIGKILL');
    assert.equal((await result).stdout, '\n');
  },
);

serverTest('after a signal, run does not wait for zombies', async ({ redis }) => {
  // A wait for zombies would last ten seconds, and so meet the timeout.
  const { child, result } = await started(['--timeout', '8'], 'sleep 50 & sleep 50 & echo; wait');
  child.kill('SIGTERM');
  assert.deepEqual([(await result).code, await redis.run('EXISTS', LOCK)], [143, 0]);
});

serverTest('nothing runs without the lock, or after a wrong option', async ({ gateway }) => {
  gateway.otherwise = () => status(401);
  for (const [args, expected] of [
    [['run', '--lock', 'job', '--', 'echo', 'ran'], 1],
    [['run', '--', 'echo', 'ran'], 2],
    [['run', '--lock', 'job'], 2],
    [['run', '--lock', 'job', 'df', '-h'], 2],
    [['run', '--lock', 'job', '--wait', '5m', '--', 'echo', 'ran'], 2],
    [['serve', '--fault-rate', '20'], 2],
  ]) {
    const { code, stdout } = await startCli(args).result;
    assert.deepEqual([code, stdout], [expected, '']);
  }
});

test('serve prints its variables, plays faults, and ends at a signal', async () => {
  const { child, result } = startCli(['serve', '--fault-rate', '0.3', '--seed', '5']);
  const [url, token] = String(await once(child.stdout, 'data')).match(/(?<=^export \w+=)\S+/gm);
  const client = createClient({ url, token, retries: 20, baseDelayMs: 0, timeoutMs: 300 });
  for (let count = 1; count <= 10; count += 1)
    assert.deepEqual(await client.command(['INCR', 'n']), { result: count });
  assert.ok(client.stats().failures > 0);
  assert.match(
    (await startCli(['serve', '--port', new URL(url).port]).result).stderr,
    /EADDRINUSE/,
  );
  child.kill('SIGINT');
  assert.equal((await result).code, 0);
});
