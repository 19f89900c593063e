'use strict';
// Passes the preload on to child processes and workers. Node resolves a preload's name from the
// current working folder, so the name is replaced with an absolute path.

const workerThreads = require('node:worker_threads');

const NAME = String.raw`(?:\.[^\s"]*/)?seed-redis-native/register(?:\.js)?`;

/** @param {string} file the preload */
function passOnPreload(file) {
  const absolute = (/** @type {string} */ flag) =>
    flag === '--import' ? require('node:url').pathToFileURL(file).href : file;

  const { NODE_OPTIONS } = process.env;
  if (NODE_OPTIONS) {
    const preload = RegExp(
      String.raw`(?<!\S)(--import|--require|-r)[=\s]+("?)${NAME}\2(?!\S)`,
      'g',
    );
    const withPath = (/** @type {string} */ _, /** @type {string} */ flag) =>
      `${flag} ${JSON.stringify(absolute(flag))}`;
    process.env.NODE_OPTIONS = NODE_OPTIONS.replace(preload, withPath);
  }
  // `fork` passes these arguments to its child.
  for (const [at, argument] of process.execArgv.entries()) {
    const match = RegExp(`^(?:(--import|--require)=)?${NAME}$`).exec(argument);
    if (!match) continue;
    const [, flag] = match;
    process.execArgv[at] = flag ? `${flag}=${absolute(flag)}` : absolute(process.execArgv[at - 1]);
  }
  protectWorkers(file);
}

/**
 * Unless a worker is given `execArgv`, Node gives the worker the options as they were at start-up.
 * `--require` is used because `--import` does not reach a worker that evaluates a string.
 * @param {string} file
 */
function protectWorkers(file) {
  /** @type {ProxyHandler<typeof workerThreads.Worker>} */
  const handler = {
    construct(Worker, [source, options], subclass) {
      const start = (/** @type {string[]} */ flags) => {
        const execArgv = [`--require=${file}`, ...flags];
        return Reflect.construct(Worker, [source, { ...options, execArgv }], subclass);
      };
      try {
        return start(options?.execArgv ?? process.execArgv);
      } catch (/** @type {any} */ error) {
        if (options?.execArgv || error.code !== 'ERR_WORKER_INVALID_EXEC_ARGV') throw error;
        // The error names the flags that apply to the whole process, which a worker has anyway.
        const refused = error.message.split(/[:,] /);
        return start(process.execArgv.filter((flag) => !refused.includes(flag)));
      }
    },
  };
  workerThreads.Worker = new Proxy(workerThreads.Worker, handler);
}

module.exports = { passOnPreload };
