Name:           coretally
Version:        0.1.0
Release:        1%{?dist}
Summary:        Per-core hardware counters and energy, by job
License:        BSD-3-Clause AND MIT
Source0:        %{name}-%{version}.tar.gz
# npm pack chart.js@3.9.1
Source1:        chart.js-3.9.1.tgz

BuildRequires:  gcc meson python3 clang scdoc systemd-rpm-macros
BuildRequires:  libpfm-devel lapack-devel
BuildRequires:  pkgconfig(jansson) pkgconfig(sqlite3) pkgconfig(hwloc) pkgconfig(inih)
BuildRequires:  pkgconfig(libsystemd) pkgconfig(libmicrohttpd) pkgconfig(libbpf)
BuildRequires:  pkgconfig(libcurl) pkgconfig(munge)
BuildRequires:  pkgconfig(libdw) pkgconfig(libelf) binutils-devel
# Loaded only when needed, so rpm does not find them.
Requires:       libpfm lapack
Provides:       bundled(chart.js) = 3.9.1
%{?systemd_requires}

%description
coretally samples each core's performance counters and the node's energy
meters, charges them to the scheduler's jobs, keeps the results in SQLite and
serves them over HTTP. It comes with a command-line client and with hooks for
Slurm, OpenPBS, LSF, Flux and Grid Engine.

%prep
%autosetup -a 1

%build
%meson -Dchart_js=$PWD/package/dist/chart.min.js
%meson_build

%install
%meson_install

%post
systemd-sysusers coretally.conf
systemd-tmpfiles --create coretally.conf || :
%systemd_post coretally.socket coretally.service

%preun
%systemd_preun coretally.socket coretally.service

%postun
%systemd_postun_with_restart coretally.service

%files
%license LICENSE package/LICENSE.md
%doc README.md docs/*.md docs/page.png
%dir %{_sysconfdir}/coretally
%config(noreplace) %{_sysconfdir}/coretally/coretally.conf
%{_bindir}/coretally*
%{_libdir}/coretally/
%{_libexecdir}/coretally/
%{_datadir}/coretally/
%{_datadir}/bash-completion/completions/coretally*
%{_mandir}/man*/coretally*
%{_prefix}/lib/systemd/system/coretally*
%{_prefix}/lib/sysusers.d/coretally.conf
%{_prefix}/lib/tmpfiles.d/coretally.conf

%changelog
* Sat Jan 02 2027 The coretally authors <coretally@localhost> - 0.1.0-1
- First release.
