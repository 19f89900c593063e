import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { root } from '../../scripts/run.mjs';

function checkWith(t, file, planted) {
  const copy = mkdtempSync(join(tmpdir(), 'seed-redis-layers-'));
  t.after(() => rmSync(copy, { recursive: true }));
  for (const folder of ['src', 'lib'])
    cpSync(join(root, folder), join(copy, folder), { recursive: true });
  const path = join(copy, file.endsWith('.rs') ? 'src' : '', file);
  writeFileSync(path, readFileSync(path) + planted);
  return spawnSync(process.execPath, [join(root, 'scripts/check-layers.mjs'), copy]);
}

for (const [file, planted, fault] of [
  ['helpers/jobs/locks/lock.rs', 'use crate::client::Call;'],
  ['helpers/jobs/locks/lock.rs', 'use crate::node::Output;', 'imports node'],
  ['error/mod.rs', 'use crate::{limits, protocol::Entry};', 'imports protocol'],
  ['retry/mod.rs', 'use super::client::Call;', 'imports client'],
  ['retry/policy.rs', 'type Up = super::super::helpers::Up;', 'imports helpers'],
  ['client/call.rs', 'use napi::Env;', 'uses napi'],
  ['helpers/bulk/scan.rs', 'use crate::helpers::values::get::Found;'],
  ['helpers/bulk/feed/mod.rs', 'use crate::helpers::backup::Row;', 'imports backup'],
  ['helpers/values/set.rs', 'use super::super::seeder::meta;', 'imports seeder'],
  ['helpers/jobs/status.rs', 'use crate::check::check;', 'imports check'],
  ['lib/cli/serve.js', "require('../core/call.js');"],
  ['lib/cli/serve.js', "require('../../testing.js');", 'imports testing.js'],
  ['lib/core/call.js', "require('../register/mocks.js');", 'imports lib/register/mocks.js'],
]) {
  test(`the layer check ${fault ? 'refuses' : 'allows'} "${planted}" in ${file}`, (t) => {
    const check = checkWith(t, file, planted);
    assert.equal(check.status, fault ? 1 : 0);
    if (fault) assert.equal(String(check.stdout), `${file} ${fault}\n`);
  });
}

for (const [file, planted] of [
  ['client/plan/part.rs', 'use super::ledger::Ledger;'],
  ['client/fence.rs', 'use crate::client::{Pace, wire::{destination::Link, Wire}};'],
  ['error/refusal.rs', 'fn passed_on(_: super::ErrorKind) {}'],
  ['lib/core/errors.js', "require('./call.js');"],
]) {
  test(`the layer check refuses the circle that "${planted}" closes in ${file}`, (t) => {
    const check = checkWith(t, file, planted);
    assert.equal(check.status, 1);
    assert.match(String(check.stdout), new RegExp(`^a circle: .*${file}`));
  });
}
