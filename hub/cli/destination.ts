import { existsSync } from "node:fs";
import { access, constants, lstat } from "node:fs/promises";
import { dirname } from "node:path";
import { UsageError } from "../../shared/errors.ts";

export async function checkDestination(file: string, force: boolean | undefined): Promise<void> {
  const existing = await lstat(file).catch(() => null);
  if (existing && !existing.isFile())
    throw new UsageError(`${file} is not a plain file. Name a file to write.`);
  if (existing && !force)
    throw new UsageError(`${file} exists already. Add --force to replace it, or choose another name.`);
  const directory = dirname(file);
  await access(directory, constants.W_OK).catch(() => {
    const cause = existsSync(directory) ? "cannot be written by this user" : "does not exist";
    throw new UsageError(`The directory ${directory} ${cause}. Choose another place.`);
  });
}
