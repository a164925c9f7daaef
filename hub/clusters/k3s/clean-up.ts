/**
 * k3s leaves its pods running when it stops, with their mounts, links and firewall rules. This removes
 * those, and then its data. Nothing is deleted through a mount, which may be a volume on another machine.
 */
export const CLEAN_UP = String.raw`
for tools in /var/lib/rancher/k3s/data/*/bin; do PATH=$PATH:$tools:$tools/aux; done

end_tree() {
  for child in $(cat /proc/"$1"/task/*/children 2>/dev/null); do (end_tree "$child"); done
  kill -KILL "$1" 2>/dev/null
}
for process in /proc/[0-9]*; do
  case $(readlink "$process/exe") in /var/lib/rancher/k3s/data/*) end_tree "$(basename "$process")" ;; esac
done

findmnt --raw --noheadings --output TARGET | grep -E '^(/run/k3s|/var/lib/kubelet|/var/lib/rancher/k3s)/' |
  sort -r | while read -r target; do umount --lazy "$(env printf %b "$target")"; done

for link in cni0 flannel.1 flannel-v6.1; do ip link delete "$link" 2>/dev/null; done
for family in iptables ip6tables; do
  rules=$("$family-save" 2>/dev/null) || continue
  printf '%s\n' "$rules" | grep -Ev 'KUBE-|CNI-|FLANNEL|flanneld' | "$family-restore"
done

rm -rf --one-file-system /var/lib/rancher/k3s /var/lib/kubelet /run/k3s /run/flannel \
  /var/lib/cni/networks/cbr0 /etc/rancher/node /etc/rancher/k3s/k3s.yaml
rmdir /var/lib/rancher 2>/dev/null || true
`;
