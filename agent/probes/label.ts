import { shortText } from "../../shared/board/system-files.ts";
import { MAX_LABEL_LENGTH } from "../../shared/protocol/health.ts";

/** A name from the system, as the protocol takes it. A longer one would close the link. */
export const asLabel = (text: string): string =>
  shortText(text.slice(0, MAX_LABEL_LENGTH))?.slice(0, MAX_LABEL_LENGTH) ?? "";
