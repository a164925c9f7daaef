// Pieces of a `--sysroot`, for `fileTree`.

type Files = Record<string, string>;

export const FIRMWARE_FLAGS = "sys/devices/platform/soc/soc:firmware/get_throttled";

export const voltageAlarm = (alarm: 0 | 1): Files => ({
  "sys/class/hwmon/hwmon1/name": "rpi_volt\n",
  "sys/class/hwmon/hwmon1/in0_lcrit_alarm": `${alarm}\n`,
});

export const cpuTemperature = (celsius: number): Files => ({
  "sys/class/thermal/thermal_zone0/type": "cpu-thermal\n",
  "sys/class/thermal/thermal_zone0/temp": `${celsius * 1000}\n`,
});

export const wifiSignal = (dbm: number): Files => ({
  "proc/net/wireless": `Inter-| sta-|   Quality        |   Discarded packets               | Missed | WE
 face | tus | link level noise |  nwid  crypt   frag  retry   misc | beacon | 22
 wlan0: 0000   39.  ${dbm}.  -256        0      0      0     12      0        0\n`,
});

export const cardWrites = (bytes: number, device = "mmcblk0"): Files => ({
  [`sys/class/block/${device}/stat`]: `    9000     10   700000    500     80     90 ${bytes / 512}    900        0   10   20\n`,
});

export function thermometer(
  id: string,
  millidegrees: number,
  { bytes = "57 01 4b 46 7f ff 09 10 c7", checksum = "YES" } = {},
): Files {
  return {
    [`sys/bus/w1/devices/${id}/w1_slave`]: `${bytes} : crc=${bytes.slice(-2)} ${checksum}\n${bytes} t=${millidegrees}\n`,
  };
}
