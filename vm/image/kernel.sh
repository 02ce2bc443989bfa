# A hook for mmdebstrap, whose first argument is the new root. It unpacks the cloud kernel and does not install
# it, since that would bring in initramfs-tools and run it.
set -eu
echo "I: adding the kernel" >&2
root=$1
export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
mkdir "$root/tmp/kernel"
cd "$root/tmp/kernel"
# A release has the kernel and its modules either in one package or in several.
apt-cache depends --recurse --important "linux-image-cloud-$(chroot "$root" dpkg --print-architecture)" |
	grep -E '^linux-(image|binary|modules|base)-[0-9].*-cloud-' | grep -v unsigned | sort -u | xargs apt-get download
for package in *.deb; do
	dpkg-deb --extract "$package" files
done
mv "$(find files -type f -name 'vmlinuz*' | head -n 1)" "$root/verbot-kernel"
mkdir -p "$root/usr/lib/modules"
for modules in files/lib/modules/* files/usr/lib/modules/*; do
	if [ -d "$modules/kernel" ]; then
		mv "$modules" "$root/usr/lib/modules/"
		chroot "$root" depmod "${modules##*/}"
	fi
done
cd /
rm -r "$root/tmp/kernel"
