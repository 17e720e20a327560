// Loads the library that the package names, and looks up ONNX Runtime's entry points. Each step throws if it fails.
using System.Runtime.InteropServices;
using OnnxRuntime.EP.Vulkan;

var path = VulkanEp.GetLibraryPath();
var library = NativeLibrary.Load(path);
foreach (var name in new[] { "CreateEpFactories", "ReleaseEpFactory" })
{
    Console.WriteLine($"{name} is at 0x{NativeLibrary.GetExport(library, name):x} in {path}");
}

var content = File.ReadAllBytes(path);
foreach (var name in VulkanEp.GetEpNames())
{
    if (content.AsSpan().IndexOf(System.Text.Encoding.ASCII.GetBytes(name + '\0')) < 0)
    {
        throw new InvalidDataException($"The library knows no provider named {name}.");
    }
}
