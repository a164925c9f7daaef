import { readdir, readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { classDevices, readText } from "../../shared/board/system-files.ts";
import { MAX_SENSORS, type Sensor } from "../../shared/protocol/health.ts";
import { asLabel } from "./label.ts";

/** By the prefix of their files, as in the kernel's `Documentation/hwmon/sysfs-interface.rst`. */
const HWMON_KINDS: Record<string, { kind: string; unit: string; divisor: number }> = {
  temp: { kind: "temperature", unit: "°C", divisor: 1000 },
  in: { kind: "voltage", unit: "V", divisor: 1000 },
  curr: { kind: "current", unit: "A", divisor: 1000 },
  power: { kind: "power", unit: "W", divisor: 1e6 },
  energy: { kind: "energy", unit: "J", divisor: 1e6 },
  humidity: { kind: "humidity", unit: "%", divisor: 1000 },
  fan: { kind: "fan", unit: "rpm", divisor: 1 },
};
/** The first repeats a 1-Wire thermometer without its id. Asking the second can keep a disk from sleeping. */
const SKIPPED_CHIPS = ["w1_slave_temp", "drivetemp"];
const ONE_WIRE_DEVICES = "sys/bus/w1/devices";
const THERMOMETER_ID = /^(10|22|28|3b|42)-[0-9a-f]{12}$/;

/** One at a time and off the event loop: a 1-Wire thermometer takes 750 ms to answer. */
export async function readSensors(sysroot: string): Promise<Sensor[]> {
  const sensors = new Map<string, Sensor>();
  for (const found of [thermometers(sysroot), monitors(sysroot)]) {
    for await (const sensor of found) {
      let name = asLabel(sensor.name);
      for (let repeat = 2; sensors.has(name); repeat++) name = asLabel(`#${repeat} ${sensor.name}`);
      sensors.set(name, { ...sensor, name });
      if (sensors.size === MAX_SENSORS) return [...sensors.values()];
    }
  }
  return [...sensors.values()];
}

async function* monitors(sysroot: string): AsyncGenerator<Sensor> {
  for (const device of classDevices(sysroot, "hwmon")) {
    const chip = readText(join(device, "name")) || basename(device);
    if (SKIPPED_CHIPS.includes(chip)) continue;
    for (const file of await namesIn(device)) {
      const [, channel, prefix = ""] = /^(([a-z]+)\d+)_input$/.exec(file) ?? [];
      const type = Object.hasOwn(HWMON_KINDS, prefix) ? HWMON_KINDS[prefix] : undefined;
      if (!type) continue;
      const text = await textOf(join(device, file));
      const isValid = /^-?\d{1,18}$/.test(text) && (await textOf(join(device, `${channel}_fault`))) !== "1";
      yield {
        name: `${chip} ${readText(join(device, `${channel}_label`)) || channel}`,
        kind: type.kind,
        value: isValid ? Number(text) / type.divisor : null,
        unit: type.unit,
      };
    }
  }
}

async function* thermometers(sysroot: string): AsyncGenerator<Sensor> {
  const devices = join(sysroot, ONE_WIRE_DEVICES);
  for (const name of await namesIn(devices)) {
    if (!THERMOMETER_ID.test(name)) continue;
    const value = oneWireCelsius(await textOf(join(devices, name, "w1_slave")));
    yield { name, kind: "temperature", value, unit: "°C" };
  }
}

/** Two lines, each beginning with the chip's nine bytes: the checksum's verdict, then the millidegrees. */
function oneWireCelsius(text: string): number | null {
  const [, bytes = "", millidegrees] = /^([0-9a-f ]{26}).*YES\n.*t=(-?\d{1,9})$/.exec(text) ?? [];
  // A shorted bus reads as zeros, whose checksum is right. A chip that lost power holds 85 °C, marked in byte 6.
  const isUnmeasured = /^[0 ]*$/.test(bytes) || (millidegrees === "85000" && bytes.split(" ")[6] === "0c");
  return isUnmeasured ? null : Number(millidegrees) / 1000;
}

const namesIn = async (directory: string): Promise<string[]> =>
  (await readdir(directory).catch(() => [])).sort();
const textOf = async (path: string): Promise<string> => (await readFile(path, "utf8").catch(() => "")).trim();
