// Ways to make a server refuse things, for the guard's tests.
import { upstashWith } from './profiles.mjs';
import { withPrelude } from './scripts.mjs';

export const fill = (redis) => redis.run('CONFIG', 'SET', 'maxmemory', 1);
export const restrict = (redis, ...rules) => redis.run('ACL', 'SETUSER', 'default', ...rules);
export const withLua = (lua) => ({ profile: upstashWith(withPrelude(lua)) });

/** A command's result, or the code of its error. */
export const outcomeOf = (promise) =>
  promise.then(
    ({ result }) => result,
    ({ redisError }) => redisError.split(' ')[0],
  );
