#!/usr/bin/env node
import { run } from './program.js';

void run(process.argv.slice(2)).then((code) => void (process.exitCode = code));
