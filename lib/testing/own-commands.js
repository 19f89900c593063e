'use strict';
// Finds a user's own commands in a request. src/protocol/guard.lua describes the guard's arguments.

const { hashOf } = require('./scripts.js');
const { isCommand } = require('./upstash.js');

const START_OF_THE_GUARD =
  /^(#!.*\n)?local scripts = \{function \(KEYS, ARGV, redis, server, \.\.\.\)/;
const SLOT = /seed-guard:[\da-f]{16}:\d+$/;
const EMBEDDED_SCRIPT = /(?<=function \(KEYS, ARGV, redis, server, \.\.\.\) )[^]*?(?=\n--\]\]!\n)/g;

/** @param {string[]} argv what follows the guard's text or hash @param {string[]} scripts */
function commandsInGuard([keyCount, ...argv], scripts) {
  const commands = [];
  // Skips the keys, the request's numbers and the list of awaited requests, to reach the parts.
  for (let at = Number(keyCount) + 2; at < argv.length;) {
    const [commandCount, , , , lock] = argv[at].split(',').map(Number);
    at += lock > 0 ? 2 : 1;
    for (let index = 0; index < commandCount && at < argv.length; index += 1) {
      const command = argv.slice(at + 1, (at += 1 + Number(argv[at])));
      commands.push(
        command[0] === 'EVAL' ? command.with(1, scripts[Number(command[1]) - 1]) : command,
      );
    }
  }
  return commands;
}

/**
 * Gives a function that must see every request, since a guard's text is sent only once.
 * @returns {(commands: import('./connection.js').Argument[][]) => string[][]}
 */
function ownCommandsReader() {
  /** @type {Map<string, string[]>} the scripts inside each guard, by the guard's hash */
  const guards = new Map();
  /** @param {string[]} argv */
  function unwrap(argv) {
    const [name, script, ...rest] = argv;
    const isText = name === 'EVAL' && START_OF_THE_GUARD.test(script);
    if (isText) guards.set(hashOf(script), script.match(EMBEDDED_SCRIPT) ?? []);
    const scripts =
      isText || name === 'EVALSHA' ? guards.get(isText ? hashOf(script) : script) : undefined;
    return scripts ? commandsInGuard(rest, scripts) : [argv];
  }
  return (commands) =>
    commands
      .filter(isCommand)
      .flatMap((argv) => unwrap(argv.map(String)))
      .map(([name, ...rest]) => [name.toUpperCase(), ...rest]);
}

/**
 * Whether a request only shrinks a record, which the client does on its own after a call has ended.
 * @param {string[][]} commands
 */
const isShrinking = ([argv]) => argv?.[0] === 'EVAL' && SLOT.test(argv[3]);

module.exports = { isShrinking, ownCommandsReader };
