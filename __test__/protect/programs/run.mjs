// usage: run.mjs GROUP NAME   Runs one program of the comparison.
const [group, name] = process.argv.slice(2);
const { programs } = await import(`./${group}.mjs`);
await programs[name].run();
