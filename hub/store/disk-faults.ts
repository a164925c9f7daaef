import { codeOf } from "../../shared/errors.ts";

export const CHECK_DISK = "Check the free space and the health of its disk.";

const DISK_FAULT = /^(ENOSPC|EDQUOT|EFBIG|EIO|EROFS|SQLITE_FULL|SQLITE_IOERR\w*)$/;

/** Whether the disk is full or failing, which is the operator's to mend and no fault of the program. */
export const isDiskFault = (error: unknown): boolean => DISK_FAULT.test(codeOf(error) ?? "");
