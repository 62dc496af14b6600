/** Limits a file, and also the JSON that it becomes once aliases and variables are filled in. */
export const MAX_CONFIG_BYTES = 32 * 1024 * 1024;
export const TOO_LARGE = `must be at most ${MAX_CONFIG_BYTES / 1024 / 1024} MiB`;

export const MAX_AGENTS = 200_000;
export const MAX_OTHER_ITEMS = 10_000;
