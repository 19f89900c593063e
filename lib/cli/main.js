#!/usr/bin/env node
'use strict';
// The command line. It exits with 0 if all went well, 1 on a failure, and 2 on a usage error.

const { parseArgs } = require('node:util');
const { setFlagsFromString } = require('node:v8');
const { name, version } = require('../../package.json');
const { loadEnvFile } = require('./env-file.js');
const { UsageError } = require('./options.js');
const { complain } = require('./messages.js');

/**
 * @typedef {object} Subcommand
 * @property {string} usage
 * @property {string} summary
 * @property {string} help
 * @property {import('node:util').ParseArgsConfig['options']} options
 * @property {number | 'a command'} operands
 * @property {(options: any, ...operands: string[]) => Promise<number>} run which gives the exit status
 */

/** @type {Map<string, Subcommand>} */
const SUBCOMMANDS = new Map([
  ['check', require('./check.js')],
  ['dump', require('./dump.js')],
  ['restore', require('./restore.js')],
  ['verify', require('./verify.js')],
  ['run', require('./run.js')],
  ['status', require('./status.js')],
  ['serve', require('./serve.js')],
]);

const COMMON_OPTIONS = /** @type {const} */ ({
  'env-file': { type: 'string' },
  help: { type: 'boolean', short: 'h' },
});
const COMMON_HELP = "  --env-file FILE  Take the database's URL and token from FILE.";

const OVERVIEW = [
  `Usage: ${name} COMMAND [--help]\n`,
  ...[...SUBCOMMANDS.values()].map(({ usage, summary }) => `  ${usage.padEnd(30)}${summary}`),
  '\nThe database is that of UPSTASH_REDIS_REST_URL and UPSTASH_REDIS_REST_TOKEN.',
].join('\n');

/** @param {string} text */
function print(text) {
  console.log(text);
  return 0;
}

/** @param {string} problem @param {string} usage */
function refuse(problem, usage) {
  complain(problem, 2);
  console.error(usage);
  return 2;
}

/**
 * Refuses an empty value, which an unset shell variable produces. Also refuses a repeated option
 * whose second value would replace the first.
 * @param {string[]} args
 * @param {NonNullable<Subcommand['options']>} options
 * @param {boolean} takesCommand
 */
function parse(args, options, takesCommand) {
  const parsed = parseArgs({ args, options, allowPositionals: true, tokens: true });
  const kinds = parsed.tokens.map(({ kind }) => kind);
  if (
    takesCommand &&
    kinds.includes('positional') &&
    kinds.lastIndexOf('option') > kinds.indexOf('positional')
  ) {
    throw new Error('put -- before the command, so that its options are left to it');
  }
  const seen = new Set();
  for (const token of parsed.tokens) {
    if (token.kind !== 'option' || token.value === undefined) continue;
    if (token.value === '') throw new Error(`${token.rawName} is empty`);
    if (seen.has(token.name) && !options[token.name].multiple)
      throw new Error(`${token.rawName} is given twice`);
    seen.add(token.name);
  }
  return parsed;
}

/** @param {string[]} argv @returns {Promise<number>} the exit status */
async function main([first, ...args]) {
  if (['--help', '-h', 'help'].includes(first)) return print(OVERVIEW);
  if (first === '--version') return print(version);
  const subcommand = SUBCOMMANDS.get(first);
  if (!subcommand) return refuse(first ? `unknown command ${first}` : 'no command', OVERVIEW);

  const usage = `Usage: ${name} ${subcommand.usage}`;
  let parsed;
  try {
    parsed = parse(
      args,
      { ...subcommand.options, ...COMMON_OPTIONS },
      subcommand.operands === 'a command',
    );
  } catch (/** @type {any} */ error) {
    return refuse(error.message.replaceAll('\n', ' '), usage);
  }
  const { values, positionals } = parsed;
  if (values.help) return print(`${usage}\n\n${subcommand.help}\n${COMMON_HELP}`);
  const { operands } = subcommand;
  if (operands === 'a command' ? positionals.length === 0 : positionals.length !== operands) {
    return refuse('wrong number of arguments', usage);
  }
  if (positionals[0] === '') return refuse('an argument is empty', usage);
  try {
    if (values['env-file']) loadEnvFile(String(values['env-file']));
    return await subcommand.run(values, ...positionals);
  } catch (/** @type {any} */ error) {
    if (error instanceof UsageError) return refuse(error.message, usage);
    return complain(`${error.message}${error.cause ? ` (${error.cause.message})` : ''}`, 1);
  }
}

// Without this flag, short-lived rows make V8 grow its young generation to over 100 MB.
setFlagsFromString('--semi-space-growth-factor=1');
void main(process.argv.slice(2)).then((status) => (process.exitCode = status));
