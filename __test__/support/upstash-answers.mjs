// Where Upstash answers otherwise than Redis, from its docs and from what its users have published.
import { seededRandom } from '../../lib/testing/random.js';

const LONGEST_KEY = 32_768;
const TAKEN_WHEN_FULL = /^(DEL|UNLINK|FLUSH|GET$|MGET|EXISTS|SCAN|TYPE|P?TTL|INFO|MULTI|EXEC)/;

export const UPSTASH_SAYS = {
  full: 'ERR DB capacity quota exceeded. Threshold: 268435456 bytes, Usage: 268435999 bytes.',
  overPlan: 'ERR This database has reached current Fixed plan limits. Please upgrade your plan.',
  suspended:
    'ERR This database has been suspended for exceeding the defined budget limit. Please increase budget.',
  notCompiled:
    "ERR Error running script: @user_script line:2(column:7) near 'local':   syntax error",
  longKey: `ERR max key size exceeded. Limit: ${LONGEST_KEY} bytes`,
  largeRecord: 'ERR max single record size exceeded',
};

/**
 * Gives a function that wraps a Redis. `usedShare` is the part of the plan's size that `INFO` shows
 * as used, and the database is full from 1. `recordBytes` is the limit on one argument.
 */
export function withUpstashAnswers({ usedShare = 0.01, recordBytes = 100 * 2 ** 20 } = {}) {
  const random = seededRandom(1);
  const inexact = (reply) =>
    Array.isArray(reply)
      ? reply.map(inexact)
      : Number(reply) > 35
        ? String(BigInt(reply) + BigInt(random.below(58) - 35))
        : reply;
  const sizes = `used_memory:0\r\ntotal_data_size:${Math.round(usedShare * 2 ** 28)}\r\nmax_data_size:${2 ** 28}`;

  function refusalOf(name, words) {
    const keys = name.startsWith('EVAL') ? words.slice(3, 3 + Number(words[2])) : words.slice(1, 2);
    if (keys.some((key) => key.length > LONGEST_KEY)) return UPSTASH_SAYS.longKey;
    if (words.some((word) => word.length > recordBytes)) return UPSTASH_SAYS.largeRecord;
    return usedShare >= 1 && !TAKEN_WHEN_FULL.test(name) && UPSTASH_SAYS.full;
  }
  function change(name, reply) {
    if (name === 'INFO') return Buffer.from(String(reply).replace(/^used_memory:\d+/m, sizes));
    return /^H?P(EXPIRETIME|TTL)$/.test(name) && !(reply instanceof Error) ? inexact(reply) : reply;
  }

  return (redis) => {
    let queued;
    return {
      async runExactly(words) {
        const name = String(words[0]).toUpperCase();
        const [refusal, transaction] = [refusalOf(name, words), queued];
        if (refusal) {
          // An unknown command makes Redis discard the transaction.
          if (transaction) redis.runExactly(['REFUSED']).catch(() => {});
          throw new Error(refusal);
        }
        if (name === 'MULTI' || name === 'EXEC') queued = name === 'MULTI' ? [] : undefined;
        else transaction?.push(name);
        const reply = await redis.runExactly(words);
        if (name === 'EXEC') return reply.map((each, at) => change(transaction[at], each));
        return transaction ? reply : change(name, reply);
      },
    };
  };
}
