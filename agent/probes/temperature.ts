import { join } from "node:path";
import { classDevices, readInteger, readText } from "../../shared/board/system-files.ts";

const CPU_SENSOR = /cpu|soc|bcm2835|x86_pkg_temp|coretemp|k10temp|zenpower|package/i;
// A zone that names no part is the board's. Batteries, radios and drives are never taken for the CPU.
const BOARD_ZONE = /^(acpitz)?$/;
// Drivers report a missing sensor with values such as -273 °C.
const PLAUSIBLE_CELSIUS = { minimum: -60, maximum: 150 };

/** Reads the CPU's temperature in °C. The sensor is found by name, and again whenever it stops answering. */
export function createTemperatureProbe(sysroot: string): () => number | undefined {
  let sensor: string | undefined;
  return () => {
    const reading = sensor === undefined ? undefined : readCelsius(sensor);
    if (reading !== undefined) return reading;
    sensor = candidates(sysroot).find((path) => readCelsius(path) !== undefined);
    return sensor === undefined ? undefined : readCelsius(sensor);
  };
}

function candidates(sysroot: string): string[] {
  const zones = classDevices(sysroot, "thermal", "thermal_zone");
  const monitors = classDevices(sysroot, "hwmon");
  const named = (devices: string[], nameFile: string, name: RegExp, valueFile: string): string[] =>
    devices
      .filter((device) => name.test(readText(join(device, nameFile))))
      .map((device) => join(device, valueFile));
  return [
    ...named(zones, "type", CPU_SENSOR, "temp"),
    ...named(monitors, "name", CPU_SENSOR, "temp1_input"),
    ...named(zones, "type", BOARD_ZONE, "temp"),
  ];
}

function readCelsius(path: string): number | undefined {
  const millidegrees = readInteger(path);
  if (millidegrees === null) return undefined;
  const celsius = millidegrees / 1000;
  return celsius >= PLAUSIBLE_CELSIUS.minimum && celsius <= PLAUSIBLE_CELSIUS.maximum ? celsius : undefined;
}
