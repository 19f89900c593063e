// Each write that the guard can carry gives the same results and data with it as without it.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { loseReply, pass } from '../support/faults.mjs';
import { commandOn, commands, dataKeys, serverTest, warningsIn } from '../support/harness.mjs';

const FAR = 4_102_444_800;
const DATA = commands(
  ...`MSET str text num 10 dotted 1.5; SET brief 1 EX 900; RPUSH list 3 1 2 1; HSET hash f 1 g 2;
    SADD set 1 2 3; SADD set2 3 4; SADD one 7; ZADD zset 1 a 2 b 3 c; ZADD zset2 5 b; PFADD hll a;
    PFADD hll2 b; GEOADD geo 13 38 p 15 37 q; XADD stream 1-1 f 1; XADD stream 2-1 f 2;
    XGROUP CREATE stream g 0; XREADGROUP GROUP g c COUNT 1 STREAMS stream >`.split(/;\s*/),
);
const WRITES = commands(
  ...`APPEND str é; BITOP XOR new str num; COPY str new; DECR num; DECRBY num 9007199254740999;
    DEL str none; DELEX str IFEQ text; EXPIRE str 900; EXPIREAT str ${FAR}; FLUSHALL; FLUSHDB;
    GEOADD geo 1 2 r; GEORADIUS geo 14 38 300 km ASC WITHCOORD WITHDIST WITHHASH;
    GEORADIUS geo 14 38 300 km STORE new; GEORADIUSBYMEMBER geo p 300 km STOREDIST new;
    GEOSEARCHSTORE new geo FROMMEMBER p BYRADIUS 300 km; GETDEL str; GETEX str EX 900; GETSET str v;
    HDEL hash f; HEXPIRE hash 900 FIELDS 2 f x; HEXPIREAT hash ${FAR} FIELDS 1 f;
    HGETDEL hash FIELDS 2 f x; HGETEX hash PERSIST FIELDS 1 f; HINCRBY hash f 9007199254740994;
    HINCRBYFLOAT hash f 0.1; HMSET hash h 3; HPERSIST hash FIELDS 1 f; HPEXPIRE hash 900000 FIELDS 1 f;
    HPEXPIREAT hash ${FAR}000 FIELDS 1 f; HSET hash h 3; HSETEX hash KEEPTTL FIELDS 1 h 3; HSETNX hash h 3;
    INCR num; INCR str; INCRBY num 9223372036854775797; INCRBYFLOAT dotted 0.1; LINSERT list BEFORE 2 x;
    LMOVE list new LEFT RIGHT; LMPOP 2 none list LEFT COUNT 2; LPOP list; LPOP none 2; LPUSH list x;
    LPUSHX list x; LREM list 1 1; LSET list 0 x; LTRIM list 1 -1; MOVE str 1; MSET new 1 str 2;
    MSETEX 2 new 1 str 2 EX 900; MSETNX new 1 new2 2; PERSIST brief; PEXPIRE str 900000;
    PEXPIREAT str ${FAR}000; PFADD hll c; PFMERGE hll hll2; PSETEX new 900000 v; PUBLISH channel text;
    RENAME str new; RENAMENX str new; RESTORE new 0 broken; RPOP list 2; RPOPLPUSH list new; RPUSH list x;
    RPUSHX none x; SADD set 9; SDIFFSTORE new set set2; SET str v GET; SET new v NX EX 900; SETBIT str 6 1;
    SETEX new 900 v; SETNX new v; SETRANGE str 2 xyz; SINTERSTORE new set set2; SMOVE set set2 1;
    SORT list STORE new; SORT list GET none:*; SPOP one; SREM set 1; SUNIONSTORE new set set2; UNLINK list;
    XACK stream g 1-1; XACKDEL stream g IDS 1 1-1; XADD stream 3-* f 3; XAUTOCLAIM stream g d 0 0;
    XCLAIM stream g d 0 1-1; XDEL stream 1-1; XDELEX stream IDS 1 1-1; XGROUP CREATE stream h $;
    XREADGROUP GROUP g c STREAMS stream >; XSETID stream 9-9; XTRIM stream MAXLEN 1; ZADD zset INCR 0.5 a;
    ZDIFFSTORE new 2 zset zset2; ZINCRBY zset 1e17 a; ZINTERSTORE new 2 zset zset2; ZMPOP 1 zset MIN COUNT 2;
    ZPOPMAX zset; ZPOPMIN zset 2; ZRANGESTORE new zset 0 1; ZREM zset a; ZREMRANGEBYLEX zset2 - +;
    ZREMRANGEBYRANK zset 0 0; ZREMRANGEBYSCORE zset 1 2; ZUNIONSTORE new 2 zset zset2; MEMORY PURGE`.split(
    /;\s*/,
  ),
);
const READERS = {
  string: 'GET %',
  list: 'LRANGE % 0 -1',
  hash: 'HGETALL %',
  set: 'SORT %',
  zset: 'ZRANGE % 0 -1 WITHSCORES',
  stream: 'XRANGE % - +',
};

async function contents(redis) {
  const read = async (key) => [
    key,
    await redis.runExactly(READERS[await redis.run('TYPE', key)].replace('%', key).split(' ')),
    (await redis.run('TTL', key)) > 0,
  ];
  const groups = await redis.run('XINFO', 'GROUPS', 'stream').catch(() => null);
  return [await Promise.all((await dataKeys(redis)).map(read)), groups];
}

function writesInCatalog() {
  const source = readFileSync(new URL('../../src/protocol/catalog.rs', import.meta.url), 'utf8');
  const rows = source.split('const NOT_IN_SCRIPTS')[0].match(/Idempotent, [^"\n]+"[^"]+"/g);
  return rows.flatMap((row) => row.match(/[A-Z_.]+(?=\/)/g));
}

serverTest(
  'every write is the same guarded, also after a lost reply',
  async ({ redis, gateway, logs }) => {
    const known = new Set((await redis.run('COMMAND', 'LIST')).map((name) => name.toUpperCase()));
    const writes = WRITES.filter(([name]) => known.has(name));
    const untried = writesInCatalog().filter(
      (name) => known.has(name) && !writes.some(([own]) => own === name),
    );
    assert.deepEqual(untried, []);
    assert.ok(writes.length > 85);

    for (const write of writes) {
      const run = async (exactlyOnce, fault) => {
        await Promise.all([['FLUSHALL'], ...DATA].map((words) => redis.run(...words)));
        gateway.script(fault);
        const entry = await commandOn(gateway)(write, { exactlyOnce }).catch(
          ({ redisError }) => redisError,
        );
        return [entry, await contents(redis)];
      };
      const expected = await run(false, pass);
      assert.deepEqual(await run(true, pass), expected, write.join(' '));
      assert.deepEqual(await run(true, loseReply), expected, write.join(' '));
    }
    assert.deepEqual(warningsIn(logs), []);
  },
);
