// Runs the simulation on more seeds than `npm test` does.
// usage: simulate.mjs [first..end]
import { run } from './run.mjs';

process.env.SIM_SEEDS = process.argv[2] ?? '0..10000';
run(process.execPath, ['scripts/need-redis.mjs']);
run('cargo', ['test', '--profile', 'simulation', 'no_seed_breaks', '--', '--nocapture']);
