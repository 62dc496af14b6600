import { type Browser, chromium } from 'playwright-core';
import { requireProgram } from './programs.js';

export const DESKTOP = { width: 1440, height: 900 };
export const PHONE = { width: 390, height: 844 };

export function launchChromium(): Promise<Browser> {
  return chromium.launch({
    executablePath: requireProgram('chromium'),
    args: ['--disable-gpu', '--disable-quic'],
  });
}
