import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { appendFileSync, cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { root } from '../../scripts/run.mjs';

function checkWith(t, file, planted) {
  const copy = mkdtempSync(join(tmpdir(), 'seed-redis-layers-'));
  t.after(() => rmSync(copy, { recursive: true }));
  cpSync(join(root, 'src'), copy, { recursive: true });
  appendFileSync(join(copy, file), planted);
  return spawnSync(process.execPath, [join(root, 'scripts/check-layers.mjs'), copy]);
}

for (const [file, planted, fault] of [
  ['helpers/lock.rs', 'use crate::client::Call;'],
  ['helpers/lock.rs', 'use crate::node::Output;', 'imports node'],
  ['error/mod.rs', 'use crate::{limits, protocol::Entry};', 'imports protocol'],
  ['retry/mod.rs', 'use super::client::Call;', 'imports client'],
  ['retry/policy.rs', 'type Up = super::super::helpers::Up;', 'imports helpers'],
  ['client/context.rs', 'use napi::Env;', 'uses napi'],
]) {
  test(`the layer check ${fault ? 'refuses' : 'allows'} "${planted}" in ${file}`, (t) => {
    const check = checkWith(t, file, planted);
    assert.equal(check.status, fault ? 1 : 0);
    if (fault) assert.equal(String(check.stdout), `${file} ${fault}\n`);
  });
}

for (const [file, planted] of [
  ['client/plan/part.rs', 'use super::ledger::Ledger;'],
  ['client/fence.rs', 'use crate::client::{Pace, wire::{sender::Link, Wire}};'],
  ['error/refusal.rs', 'fn passed_on(_: super::ErrorKind) {}'],
]) {
  test(`the layer check refuses the circle that "${planted}" closes in ${file}`, (t) => {
    const check = checkWith(t, file, planted);
    assert.equal(check.status, 1);
    assert.match(String(check.stdout), new RegExp(`^a circle: .*${file}`));
  });
}
