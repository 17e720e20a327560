using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Runtime.InteropServices;

namespace OnnxRuntime.EP.Vulkan;

/// <summary>The Vulkan execution provider's library and names, for registering it with ONNX Runtime.</summary>
public static class VulkanEp
{
    /// <summary>The provider's name, as <c>OrtEpDevice.EpName</c> gives it.</summary>
    public static string GetEpName() => "VulkanExecutionProvider";

    /// <summary>The name of every provider in the library, the usual one first.</summary>
    public static string[] GetEpNames() => new[] { GetEpName(), "VulkanHostExecutionProvider" };

    /// <summary>The absolute path of the library, for <c>OrtEnv.RegisterExecutionProviderLibrary</c>.</summary>
    /// <exception cref="FileNotFoundException">The application has no library for this platform.</exception>
    public static string GetLibraryPath()
    {
        var (system, file) =
            RuntimeInformation.IsOSPlatform(OSPlatform.Windows) ? ("win", "onnxruntime_ep_vulkan.dll")
            : RuntimeInformation.IsOSPlatform(OSPlatform.OSX) ? ("osx", "libonnxruntime_ep_vulkan.dylib")
            : ("linux", "libonnxruntime_ep_vulkan.so");
        var runtime = $"{system}-{RuntimeInformation.ProcessArchitecture.ToString().ToLowerInvariant()}";
        var paths = Folders(runtime).Select(folder => Path.GetFullPath(Path.Combine(folder, file))).Distinct().ToList();
        var found = paths.FirstOrDefault(File.Exists)
            ?? throw new FileNotFoundException(
                $"The Vulkan provider has no library for {runtime}. It is at none of: {string.Join(", ", paths)}", file);
        return system == "win" ? Path.Combine(Loadable(Path.GetDirectoryName(found)!), file) : found;
    }

    // ONNX Runtime loads no library whose path is long or outside the code page. A short name is neither.
    private static string Loadable(string folder)
    {
        if (folder.Length < 230 && folder.All(letter => letter < 128)) return folder;
        var prefix = folder[1] == ':' ? @"\\?\" : "";
        var name = new char[1 << 15];
        var length = GetShortPathNameW(prefix + folder, name, name.Length);
        return length == 0 ? folder : new string(name, prefix.Length, length - prefix.Length);
    }

    [DllImport("kernel32", CharSet = CharSet.Unicode)]
    private static extern int GetShortPathNameW(string path, [Out] char[] name, int capacity);

    private static IEnumerable<string> Folders(string runtime)
    {
        // A plugin of another application lies in a folder of its own. In a single-file application there is no location.
        var location = typeof(VulkanEp).Assembly.Location;
        foreach (var folder in new[] { location == "" ? null : Path.GetDirectoryName(location), AppContext.BaseDirectory })
        {
            if (folder is null) continue;
            yield return Path.Combine(folder, "runtimes", runtime, "native");
            yield return folder; // Where a build for one platform puts it.
        }
        // Where the host has unpacked a single-file application, or found the package.
        var searched = AppContext.GetData("NATIVE_DLL_SEARCH_DIRECTORIES") as string ?? "";
        foreach (var folder in searched.Split(new[] { Path.PathSeparator }, StringSplitOptions.RemoveEmptyEntries))
        {
            yield return folder;
        }
    }
}
