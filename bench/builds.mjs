// Which checkout a contestant runs, for the workloads that load this package themselves.
import { fileURLToPath } from 'node:url';
import { root } from '../scripts/run.mjs';

/** @param {string} contestant */
export const folderOf = (contestant) =>
  contestant === 'other-build' ? fileURLToPath(String(process.env.OTHER_BUILD)) : root;
