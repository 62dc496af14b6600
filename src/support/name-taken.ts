import { Refusal } from './errors.js';

export function nameTaken(noun: string, name: string | undefined): Refusal {
  return new Refusal('conflict', `name: there is already a ${noun} named ${JSON.stringify(name)}`);
}
