// For `--import`. Importing register.js directly would make Node load a parser to find its exports.
import { createRequire } from 'node:module';

createRequire(import.meta.url)('./register.js');
