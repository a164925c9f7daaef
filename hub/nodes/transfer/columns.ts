/** What an import can set, with the headings that mean it, in lower case and without punctuation. */
const SPELLINGS = {
  name: ["name", "node", "nodename", "device", "devicename"],
  ip_address: ["ipaddress", "ip", "ipaddr", "ipv4", "ipv4address", "address", "ansiblehost"],
  mac_address: ["macaddress", "mac", "macaddr", "hwaddr", "hwaddress", "hardwareaddress", "physicaladdress"],
  node_type: ["nodetype", "type"],
  role: ["role"],
  tags: ["tags", "tag", "labels"],
  model: ["model"],
  architecture: ["architecture", "arch"],
  serial_number: ["serialnumber", "serial", "serialno", "sn"],
  node_id: ["nodeid"],
};

export type Field = keyof typeof SPELLINGS;
export const FIELDS = Object.keys(SPELLINGS) as Field[];

/** An export has these too. The hub alone sets them. */
export const READ_ONLY_COLUMNS = ["status", "discovery_method", "last_seen"] as const;

/** `host` stands in for the name or the address, whichever has no column. */
export type Column = Field | "host";

export function columnOf(heading: string): Column | undefined {
  const key = heading
    .normalize("NFKC")
    .toLowerCase()
    .replace(/\([^()]*\)|[^\p{L}\p{N}]/gu, "");
  if (["host", "hostname", "fqdn"].includes(key)) return "host";
  return FIELDS.find((field) => SPELLINGS[field].includes(key));
}
